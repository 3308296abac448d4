// The start of a supervisor, shared by the ordinary guest and the pod's guest.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "guest/channel_source.hpp"
#include "guest/child.hpp"
#include "guest/direct_network.hpp"
#include "guest/guest_channel.hpp"

namespace sandfleet {

// Starts a standby from `words`, which are NAME=value entries and then a command. Returns nothing if `words` is empty.
[[nodiscard]] std::optional<Child> launch_standby(std::span<char*> words);

// Makes this process a sandbox's supervisor, and returns when the Supervisor does. `prepare` returns the standby, if
// any. An exception from `prepare` is reported to the daemon. Without `later_channels` the sandbox ends with its first
// channel.
void supervise(GuestChannel& channel, const std::function<std::optional<Child>()>& prepare,
               ChannelSource* later_channels = nullptr, InheritedNetwork network = {});

}  // namespace sandfleet
