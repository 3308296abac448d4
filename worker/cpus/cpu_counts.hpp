// Programs count their CPUs with sched_getaffinity. A sandbox's filter passes that call to the worker, which pins the
// caller to as many CPUs as the sandbox has, lets the call go on, and unpins the caller some milliseconds later. So the
// kernel itself writes the answer, and stays free to spread the sandboxes' work over all CPUs.
#pragma once

#include <linux/seccomp.h>

#include <map>
#include <memory>
#include <set>

#include "async/condition.hpp"
#include "worker/machine.hpp"

namespace sandfleet {

// Whether this worker may change the affinity of its sandboxes' threads.
[[nodiscard]] bool can_pin_threads();

// Whether a sandbox with a limit of `cores` has fewer CPUs than the worker.
[[nodiscard]] bool has_fewer_cpus_than_host(double cores);

// Answers one sandbox's calls of sched_getaffinity. The coroutine that serves the sandbox's listener owns it, and a
// pass over the sandbox's threads shares it while under way.
class CpuCounts : public std::enable_shared_from_this<CpuCounts> {
 public:
  CpuCounts(Machine& machine, Cgroup cgroup, double cores);

  // Call it for one call at a time.
  [[nodiscard]] Task<> answer(int listener, seccomp_notif call);

 private:
  void schedule_pass(Duration pause);
  [[nodiscard]] static Task<> make_pass(std::shared_ptr<CpuCounts> self);
  // Returns true if no thread was pinned. Blocks.
  [[nodiscard]] bool unpin_threads();

  Machine& machine_;
  Cgroup cgroup_;
  std::set<int> cpus_;  // What every caller is pinned to, so that all get the same answer.
  // The threads that may not have made their call yet, with the CPU time that each had when it was let go on.
  std::map<pid_t, std::chrono::nanoseconds> callers_;
  int thread_count_ = 0;  // The sandbox's, in the last pass.
  std::unique_ptr<Alarm> next_pass_;
  Duration pause_{};         // Before the next pass.
  bool is_in_pass_ = false;  // Meanwhile `callers_` and `thread_count_` belong to another thread.
  Condition pass_ended_;
};

}  // namespace sandfleet
