#pragma once

#include <map>
#include <memory>
#include <optional>

#include "guest/child.hpp"
#include "guest/guest_channel.hpp"
#include "guest/stream.hpp"

namespace sandfleet {

// The event loop of a sandbox's PID 1. It reads the daemon's frames, owns a Stream for each operation, and reaps
// children. No other process holds the channel. When `run` returns, PID 1 exits and Linux ends every other process in
// the sandbox.
class Supervisor {
 public:
  Supervisor(GuestChannel& channel, std::optional<Child> standby);

  // Serves until the daemon is gone, or the standby dies unused.
  void run();

 private:
  [[nodiscard]] bool await_standby(Child& standby);
  [[nodiscard]] bool reap_children();
  void dispatch(const Frame& frame);

  GuestChannel& channel_;
  std::optional<Child> standby_;
  UniqueFd child_signals_;
  std::map<std::uint32_t, std::unique_ptr<Stream>> streams_;
  std::uint32_t last_stream_ = 0;
  bool is_long_lived_ = false;  // A long-lived sandbox survives its standby, which any command may kill.
};

}  // namespace sandfleet
