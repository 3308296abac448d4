#include "worker/cpus/cpu_counts.hpp"

#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cmath>

#include "async/sleep.hpp"
#include "worker/cpus/threads.hpp"

namespace sandfleet {
namespace {

const std::set<int>& cpus_of_worker() {
  static const std::set<int> cpus = affinity_of(::getpid());
  return cpus;
}

// Sandboxes get the CPUs in turn, because some programs pin themselves for good to what they were told.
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

// The call neither sleeps nor takes a millisecond.
bool has_made_its_call(pid_t thread, std::chrono::nanoseconds earlier_cpu_time) {
  return !is_runnable(thread) || cpu_time_of(thread) - earlier_cpu_time > std::chrono::milliseconds(1);
}

}  // namespace

bool can_pin_threads() { return ::prctl(PR_CAPBSET_READ, CAP_SYS_NICE, 0, 0, 0) == 1; }

bool has_fewer_cpus_than_host(double cores) { return std::lround(std::ceil(cores)) < std::ssize(cpus_of_worker()); }

CpuCounts::CpuCounts(Machine& machine, Cgroup cgroup, double cores)
    : machine_(machine), cgroup_(std::move(cgroup)), cpus_(take_next_cpus(cores)) {}

Task<> CpuCounts::answer(int listener, seccomp_notif call) {
  co_await limit_rate();
  while (is_unpinning_) co_await unpinned_.wait();
  // A caller that has ended meanwhile may have left its id to any thread of the host.
  if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) < 0) co_return;
  const auto thread = static_cast<pid_t>(call.pid);
  const std::set<int> allowed = affinity_of(thread);
  const bool keeps_own_choice = allowed != cpus_ && allowed.size() <= cpus_.size();
  if (!keeps_own_choice) set_affinity(thread, cpus_);
  seccomp_notif_resp go_on{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on);
  if (keeps_own_choice) co_return;
  callers_[thread] = cpu_time_of(thread);
  if (!std::exchange(has_pinned_threads_, true)) spawn(machine_.executor, unpin_soon(shared_from_this()));
}

// The calls are answered on the worker's event loop, which all sandboxes share.
Task<> CpuCounts::limit_rate() {
  constexpr Duration kPeriod = std::chrono::milliseconds(100);
  constexpr int kMostCallsInPeriod = 200;
  Clock& clock = machine_.clock;
  if (calls_in_period_ == kMostCallsInPeriod) co_await sleep(clock, period_end_ - clock.now());
  if (clock.now() >= period_end_ || calls_in_period_ == kMostCallsInPeriod) {
    period_end_ = clock.now() + kPeriod;
    calls_in_period_ = 0;
  }
  ++calls_in_period_;
}

// The pause grows, and is longer for a sandbox with many threads, so that no sandbox can keep the worker's threads
// busy.
Task<> CpuCounts::unpin_soon(std::shared_ptr<CpuCounts> self) {
  constexpr Duration kFirstPause = std::chrono::milliseconds(2);
  constexpr Duration kLongestPause = std::chrono::milliseconds(500);
  constexpr Duration kPausePerThread = std::chrono::microseconds(100);
  bool is_done = false;
  const std::function<void()> job = [&] { is_done = self->unpin_threads(); };
  for (Duration pause = kFirstPause; !is_done; pause = std::min(2 * pause, kLongestPause)) {
    co_await sleep(self->machine_.clock, pause + (self->thread_count_ * kPausePerThread), self->ended_.get_token());
    if (self->ended_.stop_requested()) co_return;
    self->is_unpinning_ = true;
    co_await self->machine_.threads.run(job);
    self->is_unpinning_ = false;
    self->has_pinned_threads_ = !is_done;
    self->unpinned_.notify();
  }
}

// Threads and processes that a caller has started are pinned too, and may start more during a pass. So only a pass that
// finds none is the last.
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
