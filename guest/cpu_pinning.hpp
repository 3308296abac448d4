// Programs count their CPUs with sched_getaffinity. So the supervisor pins each process that it starts to as many of
// the host's CPUs as the sandbox has, and the worker keeps busy sandboxes apart (worker/cpus/cpu_balancer.hpp).
//
// The CPUs begin with the one that the supervisor is on. The supervisor itself is not pinned, so the kernel has just
// chosen that CPU for it, and has chosen an idle one if it could. In a sandbox without layout::kCpuCount, nothing here
// has any effect.
#pragma once

#include <sys/types.h>

namespace sandfleet {

// Reads the sandbox's number of CPUs. Call it once, before any program can change that file.
void read_cpu_count();

// Pins the main thread of the waiting interpreter, which is the thread that runs the program.
void pin_standby(pid_t pid);

// Pins the supervisor while this object lives, so that a child is pinned from its first instruction.
class PinnedToCpus {
 public:
  PinnedToCpus();
  PinnedToCpus(const PinnedToCpus&) = delete;
  PinnedToCpus& operator=(const PinnedToCpus&) = delete;
  ~PinnedToCpus();
};

}  // namespace sandfleet
