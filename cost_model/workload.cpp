#include "cost_model/workload.hpp"

#include <algorithm>
#include <cmath>

#include "cost_model/queueing.hpp"
#include "cost_model/replay.hpp"

// The formulas here treat traffic that comes in bursts of B runs as Poisson traffic of 1/B of the load, in which each
// arrival takes B slots. That is Hayward's approximation.
namespace sandfleet {
namespace {

double volume_over_sample(const Workload& work) {
  return work.sample.runs_per_day > 0 ? work.runs_per_day / work.sample.runs_per_day : 1;
}

// The burst size at the workload's volume. A lower volume is taken as the trace thinned at random, which breaks bursts
// up.
double burst_at_volume(const Workload& work, double sampled_burst) {
  const double scale = volume_over_sample(work);
  return 1 + ((sampled_burst - 1) * (work.sample.bursts_grow ? scale : std::min(1.0, scale)));
}

double burst_of_slots(const Workload& work) {
  return burst_at_volume(work, work.sample.pattern.burst_in_run) + work.sample.size_dispersion;
}

// The mean of `figure(rate)` over all runs, where `rate` is the rate at a run's arrival as a multiple of the mean rate.
template <typename Figure>
double mean_over_runs(const Workload& work, const Figure& figure) {
  double mean = 0;
  for (const auto& [rate, time_share] : work.sample.pattern.levels) mean += rate * time_share * figure(rate);
  return mean;
}

// The least limit that holds up at most kMayWait of the runs, on a count whose mean is `mean`.
double limit_for(const Workload& work, double mean, double sampled_burst) {
  if (mean <= 0) return 0;
  const double burst = burst_at_volume(work, sampled_burst);
  const double other_bursts = least_enough(0, [&](double count) {
    return mean_over_runs(work, [&](double rate) { return chance_exceeding(count, mean * rate / burst); }) <= kMayWait;
  });
  return (other_bursts + 1) * burst;
}

// The pool's mean size. A run misses if as many other runs as the pool holds came within one start time. The pool is
// sized anew for each level of the rhythm.
double pool_for_bursts(const Workload& work, const PoolGoal& goal, double burst) {
  double mean = 0;
  for (const auto& [rate, time_share] : work.sample.pattern.levels) {
    const double starting = work.runs_per_second() * rate * goal.start_s;
    const double size = starting > 0 ? (count_rarely_exceeded(starting / burst, goal.may_miss) + 1) * burst : 0;
    mean += time_share * std::max(goal.least, std::min(size, goal.most));
  }
  return mean;
}

// How near a figure is to the trace's own: 1 if equal, falling to 0 at twice or half of it.
double nearness(double figure, double own_figure) {
  if (figure <= 0) return 0;
  const double doublings = std::abs(std::log2(figure / own_figure));
  return doublings < 1e-9 ? 1 : std::max(0.0, 1 - doublings);
}

double nearness_in_load(const Workload& work) { return work.replay ? nearness(work.load(), work.replay->load) : 0; }
double nearness_in_volume(const Workload& work) { return nearness(volume_over_sample(work), 1); }

// A formula's figure, corrected by `weight` times the error that the formula makes on the trace itself.
template <typename Formula>
double corrected(const Workload& work, const Formula& formula, double weight, double replayed) {
  if (weight == 0) return formula(work);
  if (weight == 1) return replayed;
  Workload own = work.at_volume(work.sample.runs_per_day);
  own.mean_duration_s = work.replay->mean_duration_s();
  return formula(work) + (weight * (replayed - formula(own)));
}

template <typename Formula>
double corrected_count(const Workload& work, const Formula& formula, double weight, double Replay::* replayed) {
  if (work.runs_per_day <= 0) return 0;
  if (!work.replay) return std::round(formula(work));
  return std::max(1.0, std::round(corrected(work, formula, weight, (*work.replay).*replayed)));
}

}  // namespace

Workload Workload::at_volume(double other_runs_per_day) const {
  Workload other = *this;
  other.runs_per_day = other_runs_per_day;
  return other;
}

Overflow Workload::overflow(double hosts, double slots_per_host) const {
  if (hosts <= 0) return {};
  const double slots = hosts * slots_per_host;
  const auto formula = [slots](const Workload& work) {
    const double burst = burst_of_slots(work);
    return mean_over_runs(work,
                          [&](double rate) { return share_overflowing(slots / burst, work.load() * rate / burst); });
  };
  const double weight = nearness_in_load(*this);
  if (weight == 0) {
    const double share = formula(*this);
    return {share, share, share};
  }
  const Overflow replayed = replay->overflow(hosts);
  const double apart_from_replay = corrected(*this, formula, weight, 0);
  // The slots can do at most their own time's worth of work. The replay alone could suggest more, because runs may last
  // beyond the span's end.
  const double least = std::max(0.0, 1 - (slots / load()));
  const auto share = [&](double of_replay) { return std::clamp(apart_from_replay + (weight * of_replay), least, 1.0); };
  return {share(replayed.time_share), share(replayed.run_share), share(replayed.cost_share)};
}

double Workload::longest_run_s() const {
  return replay ? to_seconds(replay->longest_run) * mean_duration_s / replay->mean_duration_s() : mean_duration_s;
}

double Workload::runs_at_once() const {
  const auto formula = [](const Workload& work) {
    return limit_for(work, work.load(), work.sample.pattern.burst_in_run);
  };
  return corrected_count(*this, formula, nearness_in_load(*this), &Replay::runs_at_once);
}

double Workload::runs_within(double window_s) const {
  const auto formula = [window_s](const Workload& work) {
    return limit_for(work, work.runs_per_second() * window_s, work.sample.pattern.burst_in_window);
  };
  return corrected_count(*this, formula, nearness_in_volume(*this), &Replay::runs_in_window);
}

double Workload::pool_size(const PoolGoal& goal) const {
  double size = pool_for_bursts(*this, goal, 1);
  if (const double burst = burst_at_volume(*this, sample.pattern.burst_in_start); burst > 1) {
    // With more volume there are more bursts, so the pool spends less of its time shrunk between them.
    const double readiness = 1 - std::pow(1 - sample.burst_readiness, volume_over_sample(*this));
    size = std::lerp(size, pool_for_bursts(*this, goal, burst), readiness);
  }
  return size * std::lerp(1.0, sample.pool_correction, nearness_in_volume(*this));
}

double Workload::hosts_for_waiting(double slots_per_host) const {
  const auto formula = [slots_per_host](const Workload& work) {
    const double burst = burst_of_slots(work);
    return least_enough(std::max(1.0, std::floor(work.load() / slots_per_host)), [&](double hosts) {
      const auto waiting = [&](double rate) {
        return share_waiting(hosts * slots_per_host / burst, work.load() * rate / burst);
      };
      return mean_over_runs(work, waiting) <= kMayWait;
    });
  };
  const double for_the_mean = std::max(1.0, std::ceil((load() / slots_per_host) - 1e-9));
  return std::max(for_the_mean, corrected_count(*this, formula, nearness_in_load(*this), &Replay::hosts_for_waiting));
}

double Workload::most_hosts(double slots_per_host) const {
  const double by_formula = std::ceil(((2 * runs_at_once()) + 100) / slots_per_host);
  return replay ? std::max(by_formula, static_cast<double>(replay->overflow_by_hosts.size())) : by_formula;
}

}  // namespace sandfleet
