#pragma once

#include <memory>

#include "api/http/tls_settings.hpp"
#include "async/clock.hpp"
#include "async/task.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Ends TLS in front of the HTTP server, which so goes on seeing plain sockets and can watch them for a hang-up.
class TlsFront {
 public:
  // Throws if the files cannot be used.
  TlsFront(const Executor& executor, Clock& clock, TlsSettings files);
  ~TlsFront();

  // For later connections. Throws, and keeps the old certificate, if the files cannot be used.
  void read_files_again();

  // Gives the socket on which the client's bytes come and go in the clear. Throws std::system_error.
  [[nodiscard]] UniqueFd unwrap(UniqueFd client);

  // Once those sockets are closed: completes when what was written to them has gone out, or `grace` is over.
  [[nodiscard]] Task<> finish(Duration grace);

 private:
  class Relay;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sandfleet
