#pragma once

#include <memory>
#include <stop_token>

#include "async/clock.hpp"
#include "async/task.hpp"
#include "net/http_client.hpp"

namespace sandfleet {

struct AsyncCall {
  std::string method = "GET";
  std::string url;
  std::string unix_socket;  // To connect to, in place of the URL's host.
  std::string body;
  std::string content_type = "application/json";
  Duration deadline = std::chrono::seconds(60);
  // Gets the body of a 200 reply as it comes, in place of `HttpReply::body`. It may not throw.
  std::function<void(std::string_view)> on_body;
};

// libcurl on the event loop. Connections are kept and used again. No call may be under way when it is dropped.
class AsyncHttp {
 public:
  AsyncHttp(const Executor& executor, Clock& clock);
  ~AsyncHttp();

  // Throws TransportError, also on `stop`.
  [[nodiscard]] Task<HttpReply> call(AsyncCall call, std::stop_token stop);

 private:
  class Multi;
  std::unique_ptr<Multi> multi_;
};

}  // namespace sandfleet
