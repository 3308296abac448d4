#pragma once

#include <chrono>
#include <string>

#include "guest/handover.hpp"

namespace sandfleet {

// The ChannelSource of a supervisor behind a mailbox. A mailbox has no connection that would close with its daemon, so
// this source also watches for the daemon's absence, and then gives the supervisor a closed channel. Programs would
// otherwise block on output that nobody collects.
class MailboxSource final : public HandoverSocket {
 public:
  MailboxSource(const std::string& folder, int first_output);

  void watch(PollSet& poll) const override;
  std::optional<ChannelEnds> proceed(const PollSet& poll) override;

 private:
  using SteadyTime = std::chrono::steady_clock::time_point;

  [[nodiscard]] bool is_daemon_gone(SteadyTime now);

  std::string channel_file_;
  bool has_daemon_ = true;
  SteadyTime next_look_;
  SteadyTime last_heard_;
  std::time_t last_stamp_ = 0;
};

}  // namespace sandfleet
