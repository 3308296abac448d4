#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

struct HttpCall {
  std::string url;
  std::string bearer_token;
  std::optional<std::string> json_body;  // Makes it a POST.
  std::string method;                    // If it is neither that nor GET.
  long timeout_s = 0;                    // 0 for none.
  // Gets the body of a 200 reply as it comes, in place of `HttpReply::body`.
  std::function<void(std::string_view)> on_body;
  std::function<bool()> should_abort;
  std::vector<std::string> headers;  // More of them, each as "Name: value".
};

struct HttpReply {
  long status = 0;
  std::string body;
  std::map<std::string, std::string> headers;  // By their names in lower case. Only AsyncHttp gives them.
};

// No reply came, or not all of it.
class TransportError : public std::runtime_error {
 public:
  explicit TransportError(const std::string& cause, bool may_have_arrived = true)
      : std::runtime_error(cause), may_have_arrived_(may_have_arrived) {}

  [[nodiscard]] bool may_have_arrived() const { return may_have_arrived_; }

 private:
  bool may_have_arrived_;
};

// Blocks, so it is for commands and not for the daemon.
[[nodiscard]] HttpReply http_call(const HttpCall& call);

}  // namespace sandfleet
