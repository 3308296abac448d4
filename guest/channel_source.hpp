#pragma once

#include <optional>
#include <string>

#include "guest/guest_channel.hpp"
#include "guest/poll_set.hpp"

namespace sandfleet {

// How later daemons reach a supervisor that outlives its first channel. Each backend has its own way. No program in the
// sandbox may be able to pass for a daemon. `main` owns the source for the life of the guest.
class ChannelSource {
 public:
  virtual ~ChannelSource() = default;

  // The sandbox is being kept, and no program of its client has run yet. Only daemons know `secret`. Throws
  // std::system_error.
  virtual void open(const std::string& /*secret*/) {}

  // Adds the descriptors that the source is waiting for.
  virtual void watch(PollSet& poll) const = 0;
  // Returns a new channel, if one has come, or a closed one if the daemon is gone though its channel is open. Throws if
  // none can come any more, which ends the sandbox.
  [[nodiscard]] virtual std::optional<ChannelEnds> proceed(const PollSet& poll) = 0;
};

}  // namespace sandfleet
