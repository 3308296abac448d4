#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

// A client's connection, as the server sees it. connection.cpp has the implementation.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  virtual ~HttpConnection() = default;

  // Closes the connection if its deadline has passed, and pings a stream that has been silent.
  virtual void check_timers(Instant now) = 0;

  // Stops the cancellation token of the request under way. The handler can still reply.
  virtual void cancel() = 0;

  // Closes the socket, and cancels the request under way.
  virtual void close() = 0;

  // For a server that takes no more requests: stops waiting for one. A request that has just arrived is still served.
  virtual void stop_if_idle() = 0;
  // Closes the connection if it is waiting for more of an endless request's body.
  virtual void close_if_reading_without_end() = 0;

  // Whether a request with an accepted key is being read or handled, and will end by itself.
  [[nodiscard]] virtual bool has_work() const = 0;
  [[nodiscard]] virtual const std::string& address() const = 0;
  [[nodiscard]] virtual const std::string& tenant() const = 0;  // Empty until a request's key has been accepted.
  [[nodiscard]] virtual Instant waiting_since() const = 0;      // When the server began to wait for the client.
  [[nodiscard]] virtual std::int64_t unsent_bytes() const = 0;
  [[nodiscard]] virtual Instant writing_since() const = 0;  // When the write that is under way began.
};

// The open connections of one server, and the rules for which to close when connections or memory run short.
//
// The server owns the set, and keeps it until the last connection has ended. The set owns no connection: each adds
// itself, reports whether it is waiting for its client, and removes itself.
class ConnectionSet {
 public:
  // Where a connection is in the set.
  class Entry {
    friend ConnectionSet;
    std::list<HttpConnection*>* list_ = nullptr;  // Null after `remove`, when a last write may still complete.
    std::list<HttpConnection*>::iterator position_;
  };

  // A new connection counts as waiting.
  [[nodiscard]] Entry add(HttpConnection& connection);
  void remove(Entry& entry);

  // A connection is waiting while its client has yet to send a request's headers, or to read a finished reply. Only a
  // waiting connection is closed to make room for a new one.
  void mark_waiting(Entry& entry) { move(entry, waiting_); }
  void mark_not_waiting(Entry& entry) { move(entry, others_); }

  [[nodiscard]] std::int64_t count() const { return std::ssize(waiting_) + std::ssize(others_); }

  // Returns a copy, because closing a connection moves it within the set.
  [[nodiscard]] std::vector<HttpConnection*> all() const;

  // Closes the connection that has waited longest, if it has waited for a second. Returns whether it did.
  bool close_longest_waiting(Instant now);

  // A flood can open connections so fast that none has waited long. Closes a waiting connection from an address that
  // has far more connections than `new_address` has. Returns whether it found one.
  bool close_one_of_a_flood(const std::string& new_address);

  // Closes stalled connections, oldest first, while the unsent bytes of all replies exceed `limit_bytes`. A tenant that
  // has no more than an equal part of the limit loses none.
  void drop_unread_replies(Instant now, std::int64_t limit_bytes);

 private:
  static void move(Entry& entry, std::list<HttpConnection*>& list);

  std::list<HttpConnection*> waiting_;  // The longest wait is first.
  std::list<HttpConnection*> others_;
  std::map<std::string, std::int64_t> count_by_address_;
};

}  // namespace sandfleet
