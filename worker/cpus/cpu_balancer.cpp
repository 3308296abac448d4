#include "worker/cpus/cpu_balancer.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <thread>

#include "worker/cpus/cpu_swaps.hpp"
#include "worker/cpus/threads.hpp"

namespace sandfleet {
namespace {

constexpr Duration kPauseBetweenRounds = std::chrono::milliseconds(50);
constexpr Duration kPauseOnQuietHost = std::chrono::milliseconds(100);
constexpr int kPausePerWork = 20;  // A sandbox with many threads is dear to look at, so the pause grows with the work.
constexpr Duration kLeastAge = std::chrono::milliseconds(100);  // Under load, most sandboxes are gone by then.
constexpr Duration kBusyMemory = std::chrono::seconds(1);
constexpr std::size_t kTurnsPerCpu = 8;

// A sandbox may end at any time.
std::vector<pid_t> threads_if_any(const Cgroup& cgroup) {
  try {
    return cgroup.threads();
  } catch (const std::system_error&) {
    return {};
  }
}

// Threads that queue on one CPU, though they could use another, count for that other one too. The kernel leaves them
// so when the other is crowded.
std::set<int> busy_cpus_of(const Cgroup& cgroup, const std::set<int>& host_cpus) {
  std::set<int> busy;
  for (const pid_t thread : threads_if_any(cgroup)) {
    const std::set<int> allowed = affinity_of(thread);
    const std::optional<int> cpu = allowed == host_cpus ? std::nullopt : cpu_if_runnable(thread);
    if (!cpu || busy.insert(*cpu).second) continue;
    const auto unused = std::ranges::find_if(allowed, [&busy](int other) { return !busy.contains(other); });
    if (unused != allowed.end()) busy.insert(*unused);
  }
  return busy;
}

// Sleeping threads move too, or their next children would start on the crowded CPU. Each thread keeps its number of
// CPUs, and threads that a program has pinned apart stay apart.
void swap_cpus(const Cgroup& cgroup, int one, int other) {
  for (const pid_t thread : threads_if_any(cgroup)) {
    std::set<int> allowed = affinity_of(thread);
    if (allowed.contains(one) == allowed.contains(other)) continue;
    for (const int cpu : {one, other}) {
      if (allowed.erase(cpu) == 0) allowed.insert(cpu);
    }
    set_affinity(thread, allowed);
  }
}

// Returns the sandboxes that are busy. Blocks.
std::vector<SandboxId> spread_over_cpus(const std::map<SandboxId, Cgroup>& sandboxes) {
  std::vector<SandboxId> ids;
  ids.reserve(sandboxes.size());
  for (const auto& [id, cgroup] : sandboxes) ids.push_back(id);
  thread_local std::minstd_rand random(std::random_device{}());
  std::ranges::shuffle(ids, random);

  const std::set<int> host_cpus = affinity_of(0);
  std::vector<SandboxId> busy;
  std::vector<std::set<int>> busy_cpus;
  for (const SandboxId id : ids) {
    std::set<int> cpus = busy_cpus_of(sandboxes.at(id), host_cpus);
    if (cpus.empty()) continue;
    busy.push_back(id);
    busy_cpus.push_back(std::move(cpus));
  }
  for (const auto& [sandbox, from, to] : plan_cpu_swaps(busy_cpus, host_cpus))
    swap_cpus(sandboxes.at(busy[sandbox]), from, to);
  return busy;
}

}  // namespace

// A worker without root owns its sandboxes' user namespaces, which gives it the capability there.
bool can_balance_cpus() { return ::geteuid() != 0 || ::prctl(PR_CAPBSET_READ, CAP_SYS_NICE, 0, 0, 0) == 1; }

CpuBalancer::CpuBalancer(Executor executor, Clock& clock)
    : executor_(std::move(executor)), clock_(clock), next_round_(clock.make_alarm([this] { begin_round(); })) {}

void CpuBalancer::add(SandboxId id, Cgroup cgroup) {
  entries_.emplace(id, Entry{.cgroup = std::move(cgroup), .added = clock_.now()});
  if (!is_active_) schedule_round(kPauseBetweenRounds);
}

void CpuBalancer::remove(SandboxId id) { entries_.erase(id); }

void CpuBalancer::note_busy(SandboxId id) {
  if (const auto found = entries_.find(id); found != entries_.end())
    found->second.busy_until = clock_.now() + kBusyMemory;
}

void CpuBalancer::schedule_round(Duration pause) {
  is_active_ = entries_.size() > 1;
  if (is_active_) next_round_->set(clock_.now() + pause);
}

void CpuBalancer::begin_round() {
  constexpr int kThisThreadAndTwoMore = 3;
  std::map<SandboxId, Cgroup> sandboxes;
  if (runnable_threads_of_host() >= kThisThreadAndTwoMore) sandboxes = choose_sandboxes();
  if (sandboxes.size() < 2) return schedule_round(kPauseOnQuietHost);
  spawn(executor_, balance(std::move(sandboxes)));
}

std::map<SandboxId, Cgroup> CpuBalancer::choose_sandboxes() {
  const Instant now = clock_.now();
  std::map<SandboxId, Cgroup> chosen;
  for (const auto& [id, entry] : entries_) {
    if (entry.busy_until > now) chosen.emplace(id, entry.cgroup);
  }
  static const std::size_t most_turns = kTurnsPerCpu * std::thread::hardware_concurrency();
  auto next = entries_.upper_bound(last_in_turn_);
  for (std::size_t turns = std::min(entries_.size(), most_turns); turns > 0; --turns, ++next) {
    if (next == entries_.end()) next = entries_.begin();
    last_in_turn_ = next->first;
    if (now - next->second.added >= kLeastAge) chosen.emplace(next->first, next->second.cgroup);
  }
  return chosen;
}

Task<> CpuBalancer::balance(std::map<SandboxId, Cgroup> sandboxes) {
  std::vector<SandboxId> busy;
  Duration work{};
  std::function<void()> job = [&] {
    const Duration before = cpu_time_of_this_thread();
    busy = spread_over_cpus(sandboxes);
    work = cpu_time_of_this_thread() - before;
  };
  co_await thread_.run(std::move(job));
  for (const SandboxId id : busy) note_busy(id);
  schedule_round(std::max(kPauseBetweenRounds, kPausePerWork * work));
}

}  // namespace sandfleet
