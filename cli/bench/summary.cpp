#include "cli/bench/summary.hpp"

#include <algorithm>

namespace sandfleet::bench {
namespace {

template <typename Filter>
Distribution distribution_where(std::span<const Sample> samples, Nanos (Timing::*time)() const, Filter wanted) {
  std::vector<Nanos> times;
  for (const Sample& sample : samples) {
    if (wanted(sample.outcome)) times.push_back((sample.timing.*time)());
  }
  return distribution_of(std::move(times));
}

bool any(const Outcome& /*outcome*/) { return true; }
bool ran(const Outcome& outcome) { return outcome.kind == Outcome::Kind::ran; }
bool hit(const Outcome& outcome) { return ran(outcome) && outcome.warm; }
bool missed(const Outcome& outcome) { return ran(outcome) && !outcome.warm; }
bool refused(const Outcome& outcome) { return outcome.kind == Outcome::Kind::refused; }

}  // namespace

Distribution distribution_of(std::vector<Nanos> times) {
  if (times.empty()) return {};
  std::ranges::sort(times);
  const auto percentile = [&](std::size_t percent) { return times[(times.size() * percent + 99) / 100 - 1]; };
  return {
      .count = times.size(), .p50 = percentile(50), .p90 = percentile(90), .p99 = percentile(99), .max = times.back()};
}

Summary summarise(std::span<const Sample> samples) {
  Summary summary;
  summary.sent = samples.size();
  for (const auto& [program, timing, outcome] : samples) {
    summary.elapsed = std::max(summary.elapsed, timing.answered);
    auto& counts = ran(outcome) ? summary.statuses : refused(outcome) ? summary.refusals : summary.unanswered;
    ++counts[outcome.name];
    if (outcome.ok()) {
      ++summary.ok;
    } else if (ran(outcome)) {
      summary.failed_programs.insert(program);
    }
  }
  summary.latency = distribution_where(samples, &Timing::latency, ran);
  summary.hits = distribution_where(samples, &Timing::latency, hit);
  summary.misses = distribution_where(samples, &Timing::latency, missed);
  summary.since_due = distribution_where(samples, &Timing::since_due, ran);
  summary.refusal_latency = distribution_where(samples, &Timing::latency, refused);
  summary.lateness = distribution_where(samples, &Timing::lateness, any);

  if (summary.elapsed > Nanos::zero()) {
    summary.ok_per_second = static_cast<double>(summary.ok) / std::chrono::duration<double>(summary.elapsed).count();
  }
  if (summary.latency.count > 0) {
    summary.warm_hit_rate = static_cast<double>(summary.hits.count) / static_cast<double>(summary.latency.count);
  }
  return summary;
}

}  // namespace sandfleet::bench
