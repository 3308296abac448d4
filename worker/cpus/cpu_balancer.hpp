#pragma once

#include <map>
#include <memory>

#include "async/clock.hpp"
#include "async/thread_pool.hpp"
#include "core/sandbox.hpp"
#include "worker/cgroups/cgroup.hpp"

namespace sandfleet {

// Whether this worker may change the affinity of its sandboxes' threads. Without that right, they are not pinned.
[[nodiscard]] bool can_balance_cpus();

// Does for sandboxes that are pinned to CPUs (guest/cpu_pinning.hpp) what the kernel's scheduler does for other
// programs: it moves busy ones from crowded CPUs to idle ones. The Machine owns it.
//
// It works in rounds, and only while several threads of the host want a CPU. A round looks at the sandboxes that were
// busy lately, and at a few of the others in turn, so its cost does not grow with the number of idle sandboxes.
class CpuBalancer {
 public:
  CpuBalancer(Executor executor, Clock& clock);

  void add(SandboxId id, Cgroup cgroup);
  void remove(SandboxId id);

  // Spares a sandbox that is known to be busy the wait for its turn.
  void note_busy(SandboxId id);

 private:
  struct Entry {
    Cgroup cgroup;
    Instant added;
    Instant busy_until;
  };

  void schedule_round(Duration pause);
  void begin_round();
  [[nodiscard]] std::map<SandboxId, Cgroup> choose_sandboxes();
  [[nodiscard]] Task<> balance(std::map<SandboxId, Cgroup> sandboxes);

  Executor executor_;
  Clock& clock_;
  std::map<SandboxId, Entry> entries_;
  SandboxId last_in_turn_ = 0;
  std::unique_ptr<Alarm> next_round_;
  bool is_active_ = false;  // A round is scheduled or under way.
  ThreadPool thread_{1};
};

}  // namespace sandfleet
