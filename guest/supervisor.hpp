#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "guest/channel_source.hpp"
#include "guest/direct_network.hpp"
#include "guest/process_stream.hpp"

namespace sandfleet {

// The event loop of a sandbox's PID 1. It reads the daemon's frames, owns a Stream for each operation, and reaps
// children. No other process holds the channel. When `run` returns, PID 1 exits and Linux ends every other process in
// the sandbox.
//
// A sandbox ends with its channel, unless the daemon has sent `keep`. Its processes then go on, and the next daemon
// gets a new channel from `later_channels` and adopts them.
class Supervisor {
 public:
  Supervisor(GuestChannel& channel, ChannelSource* later_channels, std::optional<Child> standby,
             InheritedNetwork network);

  // Serves until no daemon can come any more, or the standby dies unused.
  void run();

 private:
  void watch(PollSet& poll) const;
  void send_ready(std::uint32_t adoptable);
  [[nodiscard]] bool await_standby(Child& standby);
  [[nodiscard]] bool reap_children();
  void dispatch(const Frame& frame);
  [[nodiscard]] std::unique_ptr<Stream> open_stream(const Frame& first);
  void keep(const Frame& frame);
  [[nodiscard]] bool wait_for_daemon(PollSet& poll);
  void detach_streams();
  void change_channel(ChannelEnds ends);

  GuestChannel& channel_;
  ChannelSource* later_channels_;
  SharedByProcesses shared_;
  UniqueFd child_signals_;
  std::unique_ptr<DirectNetwork> network_;  // May be null. Outlives the streams, which refer to it.
  std::string network_failure_;
  std::map<std::uint32_t, std::unique_ptr<Stream>> streams_;
  std::vector<std::unique_ptr<Stream>> detached_;  // The streams of earlier channels, oldest first.
  std::uint32_t last_stream_ = 0;
  bool is_long_lived_ = false;  // A long-lived sandbox survives its standby, which any command may kill.
  bool is_kept_ = false;
  std::chrono::seconds longest_wait_{};
  std::optional<std::chrono::steady_clock::time_point> give_up_at_;
};

}  // namespace sandfleet
