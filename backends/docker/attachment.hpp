#pragma once

#include <memory>

#include "backends/docker/engine.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// A container's standard input and output, as one socket for the guest's channel.
class Attachment {
 public:
  explicit Attachment(const Executor& executor);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { close(); }

  // Before the container starts, so that nothing is missed. Throws the cause of a failure.
  [[nodiscard]] Task<UniqueFd> open(const Engine& engine, std::string container_path);

  // The guest finds its input ended, and the channel its socket.
  void close();

  // Whether the guest has been sent anything.
  [[nodiscard]] bool has_sent() const;

 private:
  struct Relay;
  std::shared_ptr<Relay> relay_;
};

}  // namespace sandfleet
