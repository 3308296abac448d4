#include "cost_model/replay.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <queue>
#include <random>
#include <utility>

namespace sandfleet {
namespace {

template <typename Value>
using LeastFirst = std::priority_queue<Value, std::vector<Value>, std::greater<>>;

constexpr double kLoadStep = std::numbers::sqrt2;
constexpr std::size_t kMostRunsInAVariation = 500'000;
constexpr std::size_t kLeastRunsInAVariation = 500;

bool is_same_load(double one, double other) { return std::abs(one - other) <= one * 1e-9; }

// Turns each count into the share of all that lies at or after it, and adds a last share of none.
std::vector<double> shares_from_each(std::vector<double> counts) {
  counts.push_back(0);
  std::partial_sum(counts.rbegin(), counts.rend(), counts.rbegin());
  const double total = counts.front();
  for (double& count : counts) count = total > 0 ? count / total : 0;
  return counts;
}

}  // namespace

Replay::Replay(Trace trace, Duration span, const Progress& progress) : trace_(std::move(trace)), span_(span) {
  for (const Trace::Arrival& run : trace_.arrivals) longest_run_ = std::max(longest_run_, run.duration);
  passes_.push_back(play(trace_.arrivals, 1, progress));
  load_ = passes_.front().load;
  draw_timeline();
  play_fewer();
  play_faster();
  std::ranges::sort(passes_, {}, &Pass::load);
}

// Each run takes the lowest free slot. The slots below any number then behave as if there were no others, so one pass
// answers for every number of hosts.
Replay::Pass Replay::play(const std::vector<Trace::Arrival>& runs, double stretch, const Progress& progress,
                          std::optional<Duration> each_for) const {
  using Held = std::pair<Duration, std::size_t>;
  LeastFirst<Held> held;
  LeastFirst<std::size_t> free;
  std::vector<double> seconds_in;
  std::vector<double> runs_in;
  std::vector<double> runs_finding;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (progress && index % 65'536 == 0) progress(index, runs.size());
    const Duration at = runs[index].at;
    const Duration duration = each_for.value_or(runs[index].duration);
    for (; !held.empty() && held.top().first <= at; held.pop()) free.push(held.top().second);
    if (free.empty()) {
      free.push(runs_in.size());
      for (auto* counts : {&seconds_in, &runs_in, &runs_finding}) counts->push_back(0);
    }
    const std::size_t slot = free.top();
    free.pop();
    ++runs_finding[held.size()];
    ++runs_in[slot];
    seconds_in[slot] += to_seconds(duration) * stretch;
    held.emplace(at + std::chrono::duration_cast<Duration>(duration * stretch), slot);
  }

  Pass pass{.load = std::reduce(seconds_in.begin(), seconds_in.end()) / to_seconds(span_),
            .share_finding = shares_from_each(std::move(runs_finding))};
  const std::vector<double> time_shares = shares_from_each(std::move(seconds_in));
  const std::vector<double> run_shares = shares_from_each(std::move(runs_in));
  for (std::size_t slots = 0; slots < run_shares.size(); ++slots) {
    pass.overflow.push_back({time_shares[slots], run_shares[slots]});
  }
  return pass;
}

void Replay::play_fewer() {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a trace always gives the same answer.
  const auto some_of = [&](const std::vector<Trace::Arrival>& runs) {
    std::bernoulli_distribution is_kept(
        std::min(1 / kLoadStep, double{kMostRunsInAVariation} / static_cast<double>(runs.size())));
    std::vector<Trace::Arrival> kept;
    std::ranges::copy_if(runs, std::back_inserter(kept), [&](const auto& /*run*/) { return is_kept(random); });
    return kept;
  };
  double last_load = load_;
  for (auto runs = some_of(trace_.arrivals); runs.size() >= kLeastRunsInAVariation; runs = some_of(runs)) {
    Pass pass = play(runs, 1);
    if (pass.load <= 0 || is_same_load(pass.load, last_load)) continue;
    last_load = pass.load;
    passes_.push_back(std::move(pass));
  }
}

// Longer runs at the same times overlap just as the same runs would if they came faster.
void Replay::play_faster() {
  if (trace_.arrivals.size() > kMostRunsInAVariation) return;
  constexpr double kLoadThatEvensOutChance = 1000;
  const double mean_s = load_ * to_seconds(span_) / static_cast<double>(trace_.arrivals.size());
  const double longest_mean_s = std::min(to_seconds(span_) / 20, 900.0);  // More would blur the day's rhythm.
  const double most = std::min({longest_mean_s / mean_s, kLoadThatEvensOutChance / load_, 1e5});
  for (int step = 1; std::pow(kLoadStep, step) <= most; ++step) {
    passes_.push_back(play(trace_.arrivals, std::pow(kLoadStep, step)));
  }
}

void Replay::draw_timeline() {
  LeastFirst<Duration> ends;
  auto run = trace_.arrivals.begin();
  const auto running_at = [&](Duration time) {
    while (!ends.empty() && ends.top() <= time) ends.pop();
    return static_cast<double>(ends.size());
  };
  const Duration length = (span_ / std::int64_t{kTimelineParts}) + Duration(1);
  for (Duration start{}; timeline_.size() < kTimelineParts; start += length) {
    double most = running_at(start);
    for (; run != trace_.arrivals.end() && run->at < start + length; ++run) {
      most = std::max(most, running_at(run->at) + 1);
      ends.push(run->at + run->duration);
    }
    timeline_.push_back(most);
  }
}

Overflow Replay::Pass::overflow_at(double slots) const {
  if (slots >= static_cast<double>(overflow.size() - 1)) return {0, 0};
  const auto below = static_cast<std::size_t>(slots);
  const double part = slots - static_cast<double>(below);
  return {std::lerp(overflow[below].time_share, overflow[below + 1].time_share, part),
          std::lerp(overflow[below].run_share, overflow[below + 1].run_share, part)};
}

double Replay::between_passes(double load, const std::function<double(const Pass&)>& figure) const {
  const auto above = std::ranges::lower_bound(passes_, load, {}, &Pass::load);
  if (above == passes_.end()) return figure(passes_.back());
  if (above == passes_.begin() || above->load == load) return figure(*above);
  const Pass& below = *std::prev(above);
  return std::lerp(figure(below), figure(*above), std::log(load / below.load) / std::log(above->load / below.load));
}

Overflow Replay::overflow(double slots, double load) const {
  if (slots <= 0) return {};
  if (load <= 0) return {0, 0};
  if (is_same_load(load, load_)) load = load_;
  const auto share = [&](double Overflow::* of) {
    return between_passes(load, [&](const Pass& pass) { return pass.overflow_at(slots * (pass.load / load)).*of; });
  };
  // Runs that last beyond the span's end would otherwise let a slot do more than it has time for.
  return {std::max(share(&Overflow::time_share), 1 - (slots / load)), share(&Overflow::run_share)};
}

double Replay::peak(double load) const {
  if (is_same_load(load, load_)) load = load_;
  const auto peak_of = [&](const Pass& pass) {
    return static_cast<double>(pass.overflow.size() - 1) * (load / pass.load);
  };
  return std::ceil(std::max(load, between_passes(load, peak_of)));
}

bool Replay::waits_at_most(double share, std::size_t slots) const {
  auto may_wait = static_cast<std::int64_t>(share * static_cast<double>(trace_.arrivals.size()));
  LeastFirst<Duration> ends;
  for (const auto [at, duration, size] : trace_.arrivals) {
    while (!ends.empty() && ends.top() <= at) ends.pop();
    Duration start = at;
    if (ends.size() == slots) {
      if (--may_wait < 0) return false;
      start = ends.top();
      ends.pop();
    }
    ends.push(start + duration);
  }
  return true;
}

double Replay::slots_for_waiting(double share, double step, double load) const {
  const bool is_own_load = is_same_load(load, load_);
  if (is_own_load) load = load_;
  // A run that finds the slots full without a queue would find them full with one.
  const double at_least = between_passes(load, [&](const Pass& pass) {
    const auto enough = std::ranges::lower_bound(pass.share_finding, share, std::greater());
    return static_cast<double>(enough - pass.share_finding.begin()) * (load / pass.load);
  });
  double too_few = std::ceil(std::max({at_least, load, 1.0}) / step) - 1;
  if (!is_own_load) return (too_few + 1) * step;

  const auto is_enough = [&](double steps) { return waits_at_most(share, static_cast<std::size_t>(steps * step)); };
  double stride = 1;
  while (!is_enough(too_few + stride)) too_few += std::exchange(stride, 2 * stride);
  while ((stride /= 2) >= 1) {
    if (!is_enough(too_few + stride)) too_few += stride;
  }
  return (too_few + 1) * step;
}

// A place in a pool is a slot that each run holds for as long as its replacement takes to start.
double Replay::pool_for_missing(double share, Duration start_time) const {
  const auto [place, is_new] = pools_by_start_time_.try_emplace(start_time);
  if (is_new) place->second = play(trace_.arrivals, 1, {}, start_time);
  const std::vector<Overflow>& by_size = place->second.overflow;
  return static_cast<double>(std::ranges::lower_bound(by_size, share, std::greater(), &Overflow::run_share) -
                             by_size.begin());
}

std::size_t Replay::most_arrivals_within(Duration window) const {
  const std::vector<Trace::Arrival>& runs = trace_.arrivals;
  std::size_t most = 0;
  for (std::size_t last = 0; last < runs.size(); ++last) {
    if (runs[last].at - runs[last - most].at < window) ++most;
  }
  return most;
}

}  // namespace sandfleet
