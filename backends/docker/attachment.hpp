#pragma once

#include <memory>

#include "backends/docker/engine.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Attaches to a container's standard input and output, and presents them as one socket for the guest's channel. The
// container's driver owns the attachment. Closing it makes the guest exit.
class Attachment {
 public:
  explicit Attachment(const Executor& executor);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { close(); }

  // Returns the socket. Call it before the container starts, so that no output is missed. Throws on failure.
  [[nodiscard]] Task<UniqueFd> open(const Engine& engine, std::string container_path);

  // Closes both sides: the guest sees the end of its input, and the channel sees the end of its socket.
  void close();

  // Whether the guest has been sent anything.
  [[nodiscard]] bool has_sent() const;

 private:
  struct Relay;
  std::shared_ptr<Relay> relay_;
};

}  // namespace sandfleet
