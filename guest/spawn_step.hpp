// What the steps of building a local sandbox share. See spawn_sandbox.cpp: a step may neither allocate nor throw.
#pragma once

#include <unistd.h>

#include <cerrno>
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

}  // namespace sandfleet
