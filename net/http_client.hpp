#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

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
};

struct HttpReply {
  long status = 0;
  std::string body;
};

// No reply came, or not all of it.
class TransportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Blocks, so it is for commands and not for the daemon.
[[nodiscard]] HttpReply http_call(const HttpCall& call);

}  // namespace sandfleet
