// The one implementation of Process: a stream in a guest's channel.
#pragma once

#include <memory>
#include <vector>

#include "backends/backend.hpp"
#include "backends/channel/channel.hpp"
#include "backends/channel/stall_watch.hpp"

namespace sandfleet {

// How a sandbox's processes are reached.
struct ProcessRoute {
  std::shared_ptr<Channel> channel;
  bool is_channel_private = true;           // As in SandboxDriver.
  std::shared_ptr<StallWatch> stall_watch;  // Only for a remote sandbox.
};

[[nodiscard]] std::unique_ptr<Process> start_guest_process(const ProcessRoute& route, const ProcessSpec& spec);

// Takes over the `count` processes that the guest has offered. Throws ProtocolError.
[[nodiscard]] Task<std::vector<AdoptedProcess>> adopt_guest_processes(ProcessRoute route, std::size_t count);

}  // namespace sandfleet
