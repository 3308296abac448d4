#include "scheduler/capacity/cpu_load.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "pool/cpu_share.hpp"

namespace sandfleet {
namespace {

// Beyond this many times the host's cores, more runs at once only make each take longer and cost more.
constexpr double kMostOversubscription = 3;
// Most runs end or sleep before their first sample, and most have one thread.
constexpr double kGuessedShareOfCore = 0.5;
constexpr Duration kShortestSampleGap = std::chrono::milliseconds(25);
constexpr Duration kLongestSampleGap = std::chrono::milliseconds(500);
constexpr Duration kGapPerIdleSandbox = std::chrono::milliseconds(20);

}  // namespace

CpuLoad::CpuLoad(Executor executor, Clock& clock, double cores, std::function<void()> on_sample)
    : executor_(std::move(executor)),
      clock_(clock),
      cores_(cores),
      on_sample_(std::move(on_sample)),
      next_round_(clock.make_alarm([this] {
        is_sampling_ = true;
        spawn(executor_, sample_all());
      })) {}

// A tenant is held back only by its own runs, so that nobody can shut others out by keeping the cores busy.
bool CpuLoad::admits_run(const std::string& tenant) const {
  const double most = kMostOversubscription * cores_;
  if (cores_ == 0 || all_demand_ < most) return true;
  double own = 0;
  for (const auto& [id, entry] : active_) {
    if (entry->is_run && entry->tenant == tenant) own += entry->demand;
  }
  return own < cores_;
}

std::map<std::string, int> CpuLoad::most_admissions() const {
  std::map<std::string, int> most;
  if (all_limits_ <= cores_ || all_demand_ < cores_) return most;
  std::map<std::string_view, double> measured;
  for (const auto& [id, entry] : active_) {
    if (!entry->is_run || !entry->monitor || entry->demand == 0) continue;
    measured[entry->tenant] += entry->demand;
    if (measured[entry->tenant] >= cores_)
      most[entry->tenant] = static_cast<int>(std::ceil(kMostOversubscription * cores_ / kGuessedShareOfCore));
  }
  return most;
}

void CpuLoad::add(SandboxId id, Sandbox& sandbox, std::string tenant, double cpu_limit, bool is_run,
                  std::shared_ptr<ProgramClock> time) {
  if (cores_ == 0) return;
  const Instant now = clock_.now();
  const double guess = is_run ? std::min(1.0, cpu_limit) * kGuessedShareOfCore : 0;
  entries_[id] = {.sandbox = &sandbox,
                  .tenant = std::move(tenant),
                  .cpu_limit = cpu_limit,
                  .is_run = is_run,
                  .time = std::move(time),
                  .demand = guess,
                  .last_busy = now,
                  .next_sample = now + kShortestSampleGap,
                  .counted_until = now};
  all_limits_ += cpu_limit;
  all_demand_ += guess;
  begin_timing(id);
}

void CpuLoad::remove(SandboxId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  all_limits_ -= found->second.cpu_limit;
  all_demand_ -= found->second.demand;
  active_.erase(id);
  entries_.erase(found);
  if (entries_.empty()) all_limits_ = all_demand_ = 0;  // Rounding errors would add up.
}

void CpuLoad::begin_timing(SandboxId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  if (active_.emplace(id, &found->second).second) found->second.counted_until = clock_.now();
  if (is_round_due_ || all_limits_ <= cores_) return;
  is_round_due_ = true;
  for (const auto& [each, entry] : active_) entry->counted_until = clock_.now();
  next_round_->set(clock_.now() + kShortestSampleGap);
}

bool CpuLoad::has_reason_to_sample() const {
  return all_limits_ > cores_ && std::ranges::any_of(active_, [](const auto& each) {
           return each.second->is_run || each.second->time->has_alarms();
         });
}

std::vector<SandboxId> CpuLoad::take_due_samples(Instant now) {
  std::vector<SandboxId> due;
  for (const auto& [id, entry] : active_) {
    if (entry->next_sample <= now) due.push_back(id);
  }
  const Duration passed = std::min(kLongestSampleGap, now - std::exchange(last_round_, now));
  for (auto turns = std::min<std::int64_t>(passed / kGapPerIdleSandbox, std::ssize(entries_)); turns > 0; --turns) {
    auto next = entries_.upper_bound(last_turn_);
    if (next == entries_.end()) next = entries_.begin();
    last_turn_ = next->first;
    if (!active_.contains(last_turn_) && next->second.next_sample <= now) due.push_back(last_turn_);
  }
  return due;
}

Task<> CpuLoad::sample_all() {
  const Instant began = clock_.now();
  std::erase_if(active_, [](const auto& each) {
    return !each.second->is_run && each.second->demand == 0 && !each.second->time->has_alarms();
  });
  is_round_due_ = has_reason_to_sample();
  if (is_round_due_) {
    const std::vector<SandboxId> due = take_due_samples(began);
    for (const SandboxId id : due) co_await sample(id);
    correct_clocks();
    // A sandbox with many threads is dear to sample, so the pause grows with the work.
    const Duration pause = std::clamp(4 * (clock_.now() - began), kShortestSampleGap, kLongestSampleGap);
    next_round_->set(clock_.now() + pause);
  }
  is_sampling_ = false;
  on_sample_();
}

Task<> CpuLoad::sample(SandboxId id) {
  auto found = entries_.find(id);
  if (found == entries_.end()) co_return;
  if (!found->second.monitor) found->second.monitor = found->second.sandbox->make_monitor();
  const std::shared_ptr<UsageMonitor> monitor = found->second.monitor;
  double demand = 0;
  if (monitor) demand = co_await monitor->cpu_demand();

  found = entries_.find(id);
  if (found == entries_.end()) co_return;
  Entry& entry = found->second;
  const Instant now = clock_.now();
  // A program that asks for more cores than the host has would wait for them on an empty host too.
  demand = std::min(demand, cores_);
  all_demand_ += demand - std::exchange(entry.demand, demand);
  if (demand > 0) entry.last_busy = now;
  if (demand > 0 && active_.emplace(id, &entry).second) entry.counted_until = now;
  entry.next_sample = now + std::min((now - entry.last_busy) / 8, kLongestSampleGap);
}

void CpuLoad::correct_clocks() {
  std::vector<double> demands;
  demands.reserve(active_.size());
  for (const auto& [id, entry] : active_) {
    if (entry->monitor) demands.push_back(entry->demand);
  }
  const double share = fair_cpu_share(std::move(demands), cores_);
  const Instant now = clock_.now();
  for (const auto& [id, entry] : active_) {
    if (!entry->monitor) continue;
    const Duration passed = now - std::exchange(entry->counted_until, now);
    if (entry->demand > share)
      entry->time->leave_out(std::chrono::duration_cast<Duration>(passed * (1 - (share / entry->demand))));
  }
}

}  // namespace sandfleet
