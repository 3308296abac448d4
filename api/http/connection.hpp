#pragma once

#include <utility>
// Asio 1.81 needs the above first.
#include <boost/asio/generic/stream_protocol.hpp>
#include <list>
#include <map>

#include "api/http/server.hpp"
#include "api/http/shares.hpp"
#include "async/condition.hpp"
#include "core/bytes.hpp"

namespace sandfleet {

// How long a client may leave a reply unread.
inline constexpr Duration kStallTime = std::chrono::minutes(10);

// For the output that requests gather, their replies, and the buffers of listings and downloads.
inline constexpr std::int64_t kReplyMemoryBytes = 256 * kMiB;

// A client's connection, as the server sees it.
class HttpConnection {
 public:
  virtual ~HttpConnection() = default;

  // Closes it if it is overdue, and pings a stream that has been silent.
  virtual void tend(Instant now) = 0;
  virtual void cancel() = 0;
  virtual void close() = 0;

  [[nodiscard]] virtual const std::string& address() const = 0;
  [[nodiscard]] virtual const std::string& tenant() const = 0;  // Of the request under way, once its key is known.
  [[nodiscard]] virtual bool is_idle() const = 0;
  [[nodiscard]] virtual Instant waiting_since() const = 0;
  [[nodiscard]] virtual std::int64_t unsent_bytes() const = 0;
  [[nodiscard]] virtual Instant writing_since() const = 0;  // When the oldest of those bytes began to be sent.
};

// What the connections of one server share. Each is in one of the two lists, and moves itself.
struct HttpConnections {
  [[nodiscard]] std::int64_t count() const { return std::ssize(waiting) + std::ssize(others); }

  Clock& clock;
  HttpLimits limits;
  HttpHandler* handler = nullptr;
  std::list<HttpConnection*> waiting;  // For a request's head, or for a reply to be taken. The longest first.
  std::list<HttpConnection*> others;
  std::map<std::string, std::int64_t> count_by_address;
  Shares requests{limits.connections};
  Shares body_memory{limits.all_bodies_bytes};
  Shares reply_memory{kReplyMemoryBytes};
  bool takes_requests = true;
  bool keeps_alive = true;
  Condition changed;
};

void serve_connection(HttpConnections& server, asio::generic::stream_protocol::socket socket, std::string address);

}  // namespace sandfleet
