// The answers to sysinfo and sched_getaffinity, from which musl, BusyBox, Go, Node and a JVM learn the machine's size.
// Pinning a sandbox to CPUs would do for the second, but two busy sandboxes could then share a CPU while others idle.
#pragma once

#include <linux/seccomp.h>

#include <cstddef>
#include <cstdint>

namespace sandfleet {

struct ShownSize {
  std::int64_t memory_bytes = 0;
  long cpus = 0;
  // Which of the host's CPUs come first. Some programs pin themselves to what they are shown, so sandboxes should
  // differ.
  std::size_t cpu_offset = 0;
};

[[nodiscard]] bool is_size_call(const seccomp_notif& call);

// Writes the result into the caller's memory, which may block. If the worker may not, the kernel answers instead.
void answer_size_call(int listener, const seccomp_notif& call, const ShownSize& size);

}  // namespace sandfleet
