#pragma once

#include <utility>
// Asio 1.81 needs the above first.
#include <boost/asio/generic/stream_protocol.hpp>
#include <list>

#include "api/http_server.hpp"
#include "async/condition.hpp"

namespace sandfleet {

// How long a client may leave a reply unread.
inline constexpr Duration kStallTime = std::chrono::minutes(10);

// A client's connection, as the server sees it.
class HttpConnection {
 public:
  virtual ~HttpConnection() = default;

  // Closes it if it is overdue, and pings a stream that has been silent.
  virtual void tend(Instant now) = 0;
  virtual void cancel() = 0;
  virtual void close() = 0;

  [[nodiscard]] virtual bool is_idle() const = 0;
  [[nodiscard]] virtual Instant waiting_since() const = 0;
  [[nodiscard]] virtual std::int64_t unsent_bytes() const = 0;
};

// What the connections of one server share. Each is in one of the two lists, and moves itself.
struct HttpConnections {
  [[nodiscard]] std::int64_t count() const { return std::ssize(waiting) + std::ssize(others); }

  Clock& clock;
  HttpLimits limits;
  HttpHandler* handler = nullptr;
  std::list<HttpConnection*> waiting;  // For a request's head, or for a reply to be taken. The longest first.
  std::list<HttpConnection*> others;
  std::int64_t reserved_bytes = 0;
  bool takes_requests = true;
  bool keeps_alive = true;
  Condition changed;
};

void serve_connection(HttpConnections& server, asio::generic::stream_protocol::socket socket);

}  // namespace sandfleet
