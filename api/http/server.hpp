#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/http/message.hpp"
#include "api/http/tls_settings.hpp"
#include "async/clock.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

struct HttpLimits {
  std::int64_t body_bytes = 0;  // For one request, unless its handler takes the body in parts.
  // For all the large bodies that are being read or served. Replies that clients leave unread may take as much again.
  std::int64_t all_bodies_bytes = 0;
  std::int64_t connections = 0;
};

// An HTTP/1.1 server that knows no route. It accepts connections, keeps them within its limits, and passes each request
// to one HttpHandler. The daemon owns the server. Once `serve` has been called, `close` must complete before the server
// or its handler is destroyed.
class HttpServer {
 public:
  // Binds to HOST:PORT, or throws. With `listener`, an earlier server's socket for that address, uses that. Clients
  // that connect wait until `serve` is called.
  HttpServer(const Executor& executor, Clock& clock, const std::string& address, const HttpLimits& limits,
             const TlsSettings& tls = {}, UniqueFd listener = {});
  ~HttpServer();

  [[nodiscard]] std::string url() const;

  // Throws, and keeps the old certificate, if the files cannot be used.
  void read_certificate_again();

  [[nodiscard]] int listener() const;

  // `connections` are the idle ones that an earlier server has passed on.
  void serve(HttpHandler& handler, std::vector<UniqueFd> connections = {});

  // Stops the cancellation token of every request under way.
  void cancel_requests();

  // Makes each connection close after its next request, so that its client asks the load balancer again.
  void stop_keeping_connections();

  // Takes no more requests, and completes when those under way have their replies, but for the endless ones. New
  // clients wait in the listening socket if another process holds a copy of it. Each connection that is between
  // requests goes to `pass_on`, or with TLS is closed.
  [[nodiscard]] Task<> drain(std::function<void(UniqueFd)> pass_on);

  // Stops listening, gives replies a few seconds to go out, and completes when every connection has closed.
  [[nodiscard]] Task<> close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sandfleet
