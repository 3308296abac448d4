#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "api/http/message.hpp"
#include "api/http/tls_settings.hpp"
#include "async/clock.hpp"

namespace sandfleet {

struct HttpLimits {
  std::int64_t body_bytes = 0;
  // Of the large requests that are being read or served. Replies that are not read may take as much again.
  std::int64_t all_bodies_bytes = 0;
  std::int64_t connections = 0;
};

class HttpServer {
 public:
  // Binds to HOST:PORT, or throws. Connections wait until `serve`.
  HttpServer(const Executor& executor, Clock& clock, const std::string& address, const HttpLimits& limits,
             const TlsSettings& tls = {});
  ~HttpServer();

  [[nodiscard]] std::string url() const;

  // Throws, and keeps the old one, if the files cannot be used.
  void read_certificate_again();

  void serve(HttpHandler& handler);

  // Stops the cancellation token of every request under way.
  void cancel_requests();

  // Each closes after its next reply, so that its client asks the load balancer again.
  void stop_keeping_connections();

  // Stops listening, gives replies a few seconds to go out, and completes when every connection has closed.
  [[nodiscard]] Task<> close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sandfleet
