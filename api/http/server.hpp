#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "api/http/message.hpp"
#include "api/http/tls_settings.hpp"
#include "async/clock.hpp"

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
  // Binds to HOST:PORT, or throws. Clients that connect wait until `serve` is called.
  HttpServer(const Executor& executor, Clock& clock, const std::string& address, const HttpLimits& limits,
             const TlsSettings& tls = {});
  ~HttpServer();

  [[nodiscard]] std::string url() const;

  // Throws, and keeps the old certificate, if the files cannot be used.
  void read_certificate_again();

  void serve(HttpHandler& handler);

  // Stops the cancellation token of every request under way.
  void cancel_requests();

  // Makes each connection close after its next request, so that its client asks the load balancer again.
  void stop_keeping_connections();

  // Stops listening, gives replies a few seconds to go out, and completes when every connection has closed.
  [[nodiscard]] Task<> close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sandfleet
