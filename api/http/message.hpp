#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "async/task.hpp"
#include "core/time.hpp"

// What routes see of HTTP. These interfaces keep Beast, which is slow to compile, inside api/http.
namespace sandfleet {

struct HttpResponse {
  int status = 200;
  std::string_view content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string_view, std::string>> headers;
  std::string reason;  // Replaces the status's usual phrase. Only printable ASCII is sent.
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

class ByteStream;

// How a request is passed on to another server. The relay sets the headers that concern only one connection, such as
// Connection and Content-Length, itself.
struct RelayOrder {
  std::string target;
  HttpHeaders headers;
  std::function<void(HttpHeaders&)> edit_reply;
};

// One request, and the means to answer it in parts. The server owns the exchange, which a handler may use until its
// `handle` returns.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  [[nodiscard]] virtual std::string_view method() const = 0;
  [[nodiscard]] virtual std::string_view path() const = 0;
  [[nodiscard]] virtual std::string_view query() const = 0;
  [[nodiscard]] virtual std::string_view header(std::string_view name) const = 0;
  // All headers but those that concern only this connection.
  [[nodiscard]] virtual HttpHeaders headers() const = 0;
  [[nodiscard]] virtual std::string take_body() = 0;

  // Call this from `screen`. The connection, memory and threads that the request takes then count against `tenant`.
  virtual void set_tenant(std::string tenant) = 0;
  [[nodiscard]] virtual const std::string& tenant() const = 0;

  // Call this from `screen`. `handle` then begins at once, and can take a body of any size through `read_body_part`.
  virtual void leave_body_unread() = 0;

  // Returns an empty string at the end of the body. Throws Refused.
  [[nodiscard]] virtual Task<std::string> read_body_part() = 0;

  // Stops when the client leaves, or the server gives up on its requests.
  [[nodiscard]] virtual std::stop_token cancellation() const = 0;

  // Sends a part of a 200 reply. The handler's response then only gives the last part. Parts are queued without limit.
  virtual void stream(std::string_view content_type, std::string part) = 0;
  [[nodiscard]] virtual bool is_streaming() const = 0;

  // Completes when few of the stream's parts are still queued, or the request has been cancelled.
  [[nodiscard]] virtual Task<> await_room() = 0;

  // Declares that the handler is about to hold `bytes` in all for its reply. Waits while the tenant has used up its
  // share of the memory for replies. Returns false if the request is cancelled, or no memory comes free in 30 s.
  [[nodiscard]] virtual Task<bool> reserve_reply_memory(std::size_t bytes) = 0;

  // Sends `part` whenever a stream has been silent for `silence`.
  virtual void ping_with(std::string part, Duration silence) = 0;

  // Declares that the reply may never end by itself, and that its client can ask again with nothing lost. A server that
  // is draining does not wait for such a request.
  virtual void mark_endless() = 0;

  // Passes the request, whose body was left unread, on to `server`, and its reply back. That includes a WebSocket, to
  // its end. The handler's response is then ignored. Throws Refused if the server gives no valid reply.
  [[nodiscard]] virtual Task<> relay(ByteStream& server, RelayOrder order) = 0;

  // Drops the connection, which is the only way to say that a plain body is not whole.
  virtual void abort() = 0;
};

// What a server calls for each request: first `screen`, and then `handle` unless the request has been refused.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees only the headers. If it returns a response, the server sends that and does not keep the body.
  [[nodiscard]] virtual std::optional<HttpResponse> screen(HttpExchange& exchange) = 0;

  [[nodiscard]] virtual Task<HttpResponse> handle(HttpExchange& exchange) = 0;
};

}  // namespace sandfleet
