#pragma once

#include <memory>

#include "api/http/tls_settings.hpp"
#include "async/clock.hpp"
#include "async/task.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Terminates TLS in front of the HTTP server, so that the server sees only plain sockets and can watch them for a
// hang-up. The server owns the front, and must await `finish` before destroying it.
class TlsFront {
 public:
  // Throws if the files cannot be used.
  TlsFront(const Executor& executor, Clock& clock, TlsSettings files);
  ~TlsFront();

  // Later connections get the new certificate. Throws, and keeps the old certificate, if the files cannot be used.
  void read_files_again();

  // Returns the socket on which the client's bytes come and go in the clear. Throws std::system_error.
  [[nodiscard]] UniqueFd unwrap(UniqueFd client);

  // Call this after closing the sockets from `unwrap`. Completes when what was written to them has gone out to the
  // clients, or `grace` is over.
  [[nodiscard]] Task<> finish(Duration grace);

 private:
  class Relay;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sandfleet
