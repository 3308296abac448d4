#include "api/ports/tls_to_server.hpp"

#include "async/pacing.hpp"
#include "core/outcome.hpp"

namespace sandfleet::ports {
namespace {

// A server without TLS may wait for ever for the end of what it takes to be a request.
constexpr std::chrono::seconds kHandshakeTime{10};

}  // namespace

// The certificate is not verified: the connection never leaves the sandbox, where no authority vouches for a server.
Task<> begin_tls(TlsStream& server, Clock& clock, std::stop_token cancellation) {
  const auto close = [&server] { server.close(); };
  const std::stop_callback on_cancel(cancellation, close);
  const std::unique_ptr<Alarm> deadline = clock.after(kHandshakeTime, close);
  co_await next_turn();  // A handshake takes as long as a warm run.
  const std::string failure = co_await server.connect("localhost", trusting_anyone());
  if (!failure.empty())
    throw Refused(RefusalCode::upstream_failed, "the port is listed as HTTPS, but its server's TLS failed: " + failure);
}

}  // namespace sandfleet::ports
