#pragma once

#include <sys/types.h>

#include "guest/frame.hpp"
#include "guest/poll_set.hpp"

namespace sandfleet {

// One operation that the daemon has asked of the guest, such as a process or a download. The supervisor creates a
// stream at its first frame, and destroys it when `advance` returns false or the daemon sends `close`.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void handle(const Frame& frame) = 0;
  // Adds the descriptors that the stream is waiting for.
  virtual void watch(PollSet& poll) const = 0;

  // Does what can be done without blocking. Returns false when the stream is finished.
  [[nodiscard]] virtual bool advance(const PollSet& poll) = 0;

  virtual void child_exited(pid_t /*pid*/, int /*code*/) {}

  // The channel has closed. Returns whether the stream goes on without it.
  [[nodiscard]] virtual bool detach() { return false; }
  // Whether a detached stream is offered to the next daemon, whose `adopt` frame then comes to `handle`.
  [[nodiscard]] virtual bool is_adoptable() const { return false; }
};

}  // namespace sandfleet
