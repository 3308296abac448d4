#pragma once

#include <memory>

#include "backends/docker/engine.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Attaches to a container's standard input and output, and presents them as one socket for the guest's channel. The
// container's driver owns the attachment. Closing it makes the guest exit, unless the sandbox is kept.
class Attachment {
 public:
  explicit Attachment(const Executor& executor);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { close(); }

  // Returns the socket. Call it before the container starts, so that no output is missed. Throws on failure.
  [[nodiscard]] Task<UniqueFd> open(const Engine& engine, std::string container_path);

  // In place of `open`, for a running container that an earlier daemon kept: see guest/handover.hpp. Returns once the
  // guest has answered on the new channel. Throws on failure and on `stop`, and may then be called again.
  [[nodiscard]] Task<UniqueFd> reopen(Engine& engine, std::string container_path, std::string secret,
                                      std::stop_token stop);

  // Completes when either side has closed, and so has passed on all that it had.
  [[nodiscard]] Task<> await_close();

  // Closes both sides: the guest sees the end of its input, and the channel sees the end of its socket.
  void close();

  // Whether the guest has been sent anything.
  [[nodiscard]] bool has_sent() const;

 private:
  struct Relay;
  std::shared_ptr<Relay> relay_;
};

}  // namespace sandfleet
