#pragma once

#include "guest/channel_source.hpp"

namespace sandfleet {

// A local supervisor's socket to the worker, over which each of its channels is passed, the first too.
class WorkerSocket final : public ChannelSource {
 public:
  // Waits for the next channel. Returns nothing if it was dropped for want of a descriptor. Throws if the worker is
  // gone.
  [[nodiscard]] static std::optional<ChannelEnds> take();

  void watch(PollSet& poll) const override;
  std::optional<ChannelEnds> proceed(const PollSet& poll) override;
};

}  // namespace sandfleet
