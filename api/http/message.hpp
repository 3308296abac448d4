#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "async/task.hpp"
#include "core/time.hpp"

// What routes see of HTTP. It keeps Beast inside http_connection.cpp.
namespace sandfleet {

struct HttpResponse {
  int status = 200;
  std::string_view content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string_view, std::string>> headers;
  std::string reason;  // In place of the status's usual phrase. Only its printable ASCII is sent.
};

// One request, and the means to answer it in parts.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  [[nodiscard]] virtual std::string_view method() const = 0;
  [[nodiscard]] virtual std::string_view path() const = 0;
  [[nodiscard]] virtual std::string_view query() const = 0;
  [[nodiscard]] virtual std::string_view header(std::string_view name) const = 0;
  [[nodiscard]] virtual std::string take_body() = 0;

  // Called from `screen`. What the request takes of the server's connections, memory and threads is then that tenant's.
  virtual void set_tenant(std::string tenant) = 0;
  [[nodiscard]] virtual const std::string& tenant() const = 0;

  // Called from `screen`, it has the handler begin at once, and take a body of any size through `read_body_part`.
  virtual void leave_body_unread() = 0;

  // Empty at the end. Throws Refused.
  [[nodiscard]] virtual Task<std::string> read_body_part() = 0;

  // Stops when the client leaves, or the server gives up on its requests.
  [[nodiscard]] virtual std::stop_token cancellation() const = 0;

  // Sends a part of a 200 reply. The handler's response then only gives the last part. Parts are queued without limit.
  virtual void stream(std::string_view content_type, std::string part) = 0;
  [[nodiscard]] virtual bool is_streaming() const = 0;

  // Completes when little is left in that queue, or the request has been cancelled.
  [[nodiscard]] virtual Task<> await_room() = 0;

  // Says that the handler is about to hold so many bytes in all for its reply, and waits while its tenant has used up
  // its share of the memory for replies. False if the request is cancelled, or no memory comes free in half a minute.
  [[nodiscard]] virtual Task<bool> reserve_reply_memory(std::size_t bytes) = 0;

  // Sends `part` whenever a stream has been silent for that long.
  virtual void ping_with(std::string part, Duration silence) = 0;

  // Drops the connection, which is the only way to say that a plain body is not whole.
  virtual void abort() = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees the headers alone. A response here spares the server the body.
  [[nodiscard]] virtual std::optional<HttpResponse> screen(HttpExchange& exchange) = 0;

  [[nodiscard]] virtual Task<HttpResponse> handle(HttpExchange& exchange) = 0;
};

}  // namespace sandfleet
