#include "scheduler/capacity/cpu_load.hpp"

#include <algorithm>
#include <cmath>
#include <span>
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
// Sandboxes that are between calls and asleep take turns, so that thousands cost no more than a few.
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
  for (const auto& [id, entry] : entries_) {
    if (entry.is_run && entry.tenant == tenant) own += entry.demand;
  }
  return own < cores_;
}

std::map<std::string, int> CpuLoad::most_admissions() const {
  std::map<std::string, int> most;
  if (all_limits_ <= cores_ || all_demand_ < cores_) return most;
  std::map<std::string_view, double> measured;
  for (const auto& [id, entry] : entries_) {
    if (!entry.is_run || !entry.monitor || entry.demand == 0) continue;
    measured[entry.tenant] += entry.demand;
    if (measured[entry.tenant] >= cores_)
      most[entry.tenant] = static_cast<int>(std::ceil(kMostOversubscription * cores_ / kGuessedShareOfCore));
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
  begin_sampling();
}

void CpuLoad::remove(SandboxId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  all_limits_ -= found->second.cpu_limit;
  all_demand_ -= found->second.demand;
  entries_.erase(found);
  if (entries_.empty()) all_limits_ = all_demand_ = 0;  // Rounding errors would add up.
}

void CpuLoad::begin_sampling() {
  if (is_round_due_ || all_limits_ <= cores_) return;
  is_round_due_ = true;
  for (auto& [id, entry] : entries_) entry.counted_until = clock_.now();
  next_round_->set(clock_.now() + kShortestSampleGap);
}

bool CpuLoad::has_reason_to_sample() const {
  return all_limits_ > cores_ && std::ranges::any_of(entries_, [](const auto& each) {
           return each.second.is_run || each.second.time->has_alarms();
         });
}

Task<> CpuLoad::sample_all() {
  const Instant began = clock_.now();
  is_round_due_ = has_reason_to_sample();
  if (is_round_due_) {
    std::vector<SandboxId> due;
    std::vector<std::pair<Instant, SandboxId>> idle;
    for (const auto& [id, entry] : entries_) {
      if (entry.next_sample > began) continue;
      const bool is_idle = !entry.is_run && entry.demand == 0 && !entry.time->has_alarms();
      if (is_idle) idle.emplace_back(entry.next_sample, id);
      if (!is_idle) due.push_back(id);
    }
    const auto turns =
        std::clamp<std::ptrdiff_t>((began - std::exchange(last_round_, began)) / kGapPerIdleSandbox, 0,
                                   std::min<std::ptrdiff_t>(std::ssize(idle), kLongestSampleGap / kGapPerIdleSandbox));
    std::ranges::partial_sort(idle, idle.begin() + turns);
    for (const auto& [due_since, id] : std::span(idle).first(turns)) due.push_back(id);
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
  entry.next_sample = now + std::min((now - entry.last_busy) / 8, kLongestSampleGap);
}

void CpuLoad::correct_clocks() {
  std::vector<double> demands;
  demands.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) {
    if (entry.monitor && entry.demand > 0) demands.push_back(entry.demand);
  }
  const double share = fair_cpu_share(std::move(demands), cores_);
  const Instant now = clock_.now();
  for (auto& [id, entry] : entries_) {
    if (!entry.monitor) continue;
    const Duration passed = now - std::exchange(entry.counted_until, now);
    if (entry.demand > share)
      entry.time->leave_out(std::chrono::duration_cast<Duration>(passed * (1 - (share / entry.demand))));
  }
}

}  // namespace sandfleet
