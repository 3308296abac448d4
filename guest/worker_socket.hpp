#pragma once

#include <cstddef>

#include "guest/channel_source.hpp"

namespace sandfleet {

// The worker's messages to a supervisor are one byte each. A new channel comes with this one.
inline constexpr std::byte kNewChannel{0};

// Asks the supervisor to *park*: to give up its two sockets to the outside, which CRIU could neither save nor restore.
// The supervisor answers with the same byte and its channel, if it has one, and closes the worker's socket. It then
// waits on a socket whose other end it holds as layout::kParentFd. To unpark it, the worker copies that descriptor, and
// sends one byte on it, with a new socket to the worker and optionally the channel.
inline constexpr std::byte kPark{1};
// The answer of a supervisor that has no descriptors left. It goes on as before.
inline constexpr std::byte kCannotPark{2};

// A local supervisor's socket to the worker, over which each of its channels is passed, the first too.
class WorkerSocket final : public ChannelSource {
 public:
  // `channel` is the supervisor's present one, and must outlive this object.
  explicit WorkerSocket(const GuestChannel& channel) : channel_(channel) {}

  // Waits for the first channel. Throws if the worker is gone.
  [[nodiscard]] static ChannelEnds take_first();

  void watch(PollSet& poll) const override;
  std::optional<ChannelEnds> proceed(const PollSet& poll) override;

 private:
  void park() const;

  const GuestChannel& channel_;
};

}  // namespace sandfleet
