#include "worker/cpus/cpu_counts.hpp"

#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cmath>

#include "worker/cpus/threads.hpp"

namespace sandfleet {
namespace {

constexpr Duration kShortestPauseBeforePass = std::chrono::milliseconds(2);
constexpr Duration kLongestPauseBeforePass = std::chrono::milliseconds(256);

const std::set<int>& cpus_of_worker() {
  static const std::set<int> cpus = affinity_of(::getpid());
  return cpus;
}

// Sandboxes get the CPUs in turn, because some programs pin their threads to what they were told.
std::set<int> take_next_cpus(double cores) {
  const std::set<int>& all = cpus_of_worker();
  static auto next = all.begin();
  std::set<int> chosen;
  while (std::ssize(chosen) < std::lround(std::ceil(cores)) && chosen.size() < all.size()) {
    chosen.insert(*next);
    if (++next == all.end()) next = all.begin();
  }
  return chosen;
}

// sched_getaffinity neither sleeps nor takes a millisecond, so a thread that has done either is past that call.
bool has_made_its_call(pid_t thread, std::chrono::nanoseconds earlier_cpu_time) {
  return !is_runnable(thread) || cpu_time_of(thread) - earlier_cpu_time > std::chrono::milliseconds(1);
}

}  // namespace

bool can_pin_threads() { return ::prctl(PR_CAPBSET_READ, CAP_SYS_NICE, 0, 0, 0) == 1; }

bool has_fewer_cpus_than_host(double cores) { return std::lround(std::ceil(cores)) < std::ssize(cpus_of_worker()); }

CpuCounts::CpuCounts(Machine& machine, Cgroup cgroup, double cores)
    : machine_(machine),
      cgroup_(std::move(cgroup)),
      cpus_(take_next_cpus(cores)),
      next_pass_(machine.clock.make_alarm([this] {
        is_in_pass_ = true;
        spawn(machine_.executor, make_pass(shared_from_this()));
      })) {}

Task<> CpuCounts::answer(int listener, seccomp_notif call) {
  while (is_in_pass_) co_await pass_ended_.wait();
  // A caller that has ended meanwhile may have left its id to any thread of the host.
  if (TEMP_FAILURE_RETRY(::ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id)) < 0) co_return;
  const auto thread = static_cast<pid_t>(call.pid);
  const std::set<int> allowed = affinity_of(thread);
  const bool keeps_own_choice = allowed != cpus_ && allowed.size() <= cpus_.size();
  if (!keeps_own_choice) set_affinity(thread, cpus_);
  seccomp_notif_resp go_on{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  TEMP_FAILURE_RETRY(::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on));
  if (keeps_own_choice) co_return;
  callers_[thread] = cpu_time_of(thread);
  if (pause_ != kShortestPauseBeforePass) schedule_pass(kShortestPauseBeforePass);
}

// A sandbox with many threads waits longer, so that it cannot keep the worker's threads busy.
void CpuCounts::schedule_pass(Duration pause) {
  constexpr Duration kPausePerThread = std::chrono::microseconds(100);
  pause_ = pause;
  next_pass_->set(machine_.clock.now() + pause + (thread_count_ * kPausePerThread));
}

// Threads and processes that a caller starts are pinned too, and one that is still being forked does not show yet. So
// the passes go on for a while after the last call, ever more rarely.
Task<> CpuCounts::make_pass(std::shared_ptr<CpuCounts> self) {
  bool has_found_none = false;
  std::function<void()> job = [&] { has_found_none = self->unpin_threads(); };
  co_await self->machine_.threads.run(std::move(job));
  self->is_in_pass_ = false;
  self->pass_ended_.notify();
  if (!has_found_none || self->pause_ < kLongestPauseBeforePass)
    self->schedule_pass(std::min(2 * self->pause_, kLongestPauseBeforePass));
}

bool CpuCounts::unpin_threads() try {
  std::erase_if(callers_, [](const auto& caller) { return has_made_its_call(caller.first, caller.second); });
  const std::vector<pid_t> threads = cgroup_.threads();
  thread_count_ = static_cast<int>(threads.size());
  bool has_found_none = true;
  for (const pid_t thread : threads) {
    if (affinity_of(thread) != cpus_) continue;
    has_found_none = false;
    if (!callers_.contains(thread)) set_affinity(thread, cpus_of_worker());
  }
  return has_found_none;
} catch (const std::system_error&) {
  return false;  // Either the sandbox is ending, or a later pass tries again.
}

}  // namespace sandfleet
