// What the steps of building a local sandbox share. See spawn_sandbox.cpp: a step may neither allocate nor throw.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <span>
#include <string_view>

#include "guest/layout.hpp"
#include "guest/spawn_protocol.hpp"
#include "os/descriptor_passing.hpp"

namespace sandfleet {

inline void send_report(int channel, int error, std::string_view step, std::span<const int> descriptors) {
  SpawnReport report{.error = error};
  step.copy(report.step.data(), report.step.size() - 1);
  send_with_descriptors(channel, std::as_bytes(std::span(&report, 1)), descriptors, 0);
}

// Reports a failed step and exits, since a sandbox that lacks any protection must not run.
template <typename Result>
Result must(Result result, std::string_view step) {
  if (result >= 0) return result;
  send_report(layout::kParentFd, errno, step, {});
  ::_exit(1);
}

using Path = std::array<char, PATH_MAX>;

// Takes the next SpawnMount from the sandbox's channel. `target` must be all zeros.
inline UniqueFd receive_mount(Path& target) {
  SpawnMount header;
  PassedDescriptors mount;
  must(receive_with_descriptors(layout::kParentFd, std::as_writable_bytes(std::span(&header, 1)), mount, MSG_DONTWAIT),
       "receiving a mount");
  must(::recv(layout::kParentFd, target.data(), std::min<std::size_t>(header.target_size, target.size() - 1),
              MSG_DONTWAIT),
       "receiving a mount");
  return std::move(mount[0]);
}

}  // namespace sandfleet
