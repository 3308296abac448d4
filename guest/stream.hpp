#pragma once

#include <sys/types.h>

#include "guest/frame.hpp"
#include "guest/poll_set.hpp"

namespace sandfleet {

// One operation that the daemon has asked of the guest.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void handle(const Frame& frame) = 0;
  virtual void watch(PollSet& poll) const = 0;

  // Does what can be done without blocking. False once the stream has sent its last frame.
  [[nodiscard]] virtual bool advance(const PollSet& poll) = 0;

  virtual void child_exited(pid_t /*pid*/, int /*code*/) {}
};

}  // namespace sandfleet
