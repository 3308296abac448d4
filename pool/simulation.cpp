#include "pool/simulation.hpp"

#include <algorithm>
#include <deque>
#include <ranges>

namespace sandfleet {
namespace {

// A pool of imaginary sandboxes, whose starts all take the same time and never fail. It lives for one replay.
class SimulatedPool {
 public:
  // Called as each sandbox becomes ready, with the start time plus the longest recent wait that the runs alone would
  // have caused at the provider's rate limit. The wait behind the pool's own orders is left out, because counting it
  // would make the pool order ever more.
  using OnReady = std::function<void(Duration)>;

  SimulatedPool(const StartRules& rules, int ready, OnReady on_ready = {})
      : start_time_(rules.time),
        start_gap_(rules.per_second ? from_seconds(1 / *rules.per_second) : Duration(0)),
        on_ready_(std::move(on_ready)),
        ready_(ready) {}

  void advance(Duration to) {
    begin_starts(to);
    for (; !starting_.empty() && starting_.front() + start_time_ <= to; starting_.pop_front()) {
      idle_until(starting_.front() + start_time_);
      ++ready_;
      if (on_ready_) on_ready_(start_time_ + longest_wait_);
    }
    idle_until(to);
  }

  // Takes a sandbox for a run, and returns whether one was ready.
  bool arrival() {
    ++result_.arrivals;
    longest_wait_ = std::max(runs_served_by_ - now_, longest_wait_ - (longest_wait_ / 2000));
    runs_served_by_ = std::max(runs_served_by_, now_) + start_gap_;
    if (ready_ == 0) {
      next_start_ = std::max(next_start_, now_) + start_gap_;  // The run's own start goes ahead of the pool's.
      return false;
    }
    --ready_;
    ++result_.hits;
    return true;
  }

  void resize(int target) {
    result_.largest_size = std::max(result_.largest_size, target);
    while (size() < target) waiting_.push_back(now_);
    while (size() > target) discard();
    begin_starts(now_);
  }

  [[nodiscard]] Simulated result() const {
    Simulated result = result_;
    result.idle_s = idle_us_ / 1e6;
    result.waste_s = result.idle_s + discarded_s_;
    return result;
  }

 private:
  [[nodiscard]] std::int64_t size() const { return ready_ + std::ssize(starting_) + std::ssize(waiting_); }

  void idle_until(Duration time) {
    idle_us_ += ready_ * static_cast<double>((time - now_).count());
    now_ = time;
  }

  void begin_starts(Duration until) {
    for (; !waiting_.empty() && next_start_ <= until; waiting_.pop_front()) {
      const Duration began = std::max(next_start_, waiting_.front());
      starting_.push_back(began);
      next_start_ = starting_.back() + start_gap_;
    }
  }

  void discard() {
    if (!waiting_.empty()) return waiting_.pop_back();
    ++result_.discarded;
    discarded_s_ += to_seconds(starting_.empty() ? start_time_ : now_ - starting_.back());
    if (starting_.empty()) {
      --ready_;
    } else {
      starting_.pop_back();
    }
  }

  Duration start_time_;
  Duration start_gap_;
  OnReady on_ready_;
  Duration now_{};
  Duration next_start_{};      // The earliest that the rate limit allows another start.
  Duration runs_served_by_{};  // The same, if only runs had caused starts.
  Duration longest_wait_{};
  int ready_;
  std::deque<Duration> starting_;  // When each start began.
  std::deque<Duration> waiting_;   // When each start was ordered that the rate limit still holds back.
  double idle_us_ = 0;
  double discarded_s_ = 0;
  Simulated result_;
};

}  // namespace

Simulated simulate_fixed(const Trace& trace, const StartRules& rules, int size) {
  SimulatedPool pool(rules, size);
  for (const Trace::Arrival& run : trace.arrivals) {
    pool.advance(run.at);
    pool.arrival();
    pool.resize(size);
  }
  return pool.result();
}

Simulated simulate_adaptive(const Trace& trace, const StartRules& rules, SizingGoal goal, const SizeWatcher& watcher) {
  Sizer sizer(goal, WallTime());
  sizer.started_in(rules.time);
  SimulatedPool pool(rules, 0, [&sizer](Duration time) { sizer.started_in(time); });
  const auto follow_sizer = [&](Duration now) {
    sizer.decide(WallTime(now));
    pool.resize(sizer.target().size);
  };

  Duration tick{};
  for (const Trace::Arrival& run : trace.arrivals) {
    for (; tick < run.at; tick += std::chrono::seconds(1)) {
      pool.advance(tick);
      follow_sizer(tick);
      if (watcher) watcher(tick, sizer.target().size);
    }
    pool.advance(run.at);
    sizer.arrival(pool.arrival(), WallTime(run.at));
    follow_sizer(run.at);
  }
  return pool.result();
}

std::optional<int> smallest_fixed_size(const Trace& trace, const StartRules& rules, double hit_target, int most) {
  const auto falls_short = [&](int size) { return !simulate_fixed(trace, rules, size).meets(hit_target); };
  int enough = 1;
  for (; falls_short(enough); enough = std::min(2 * enough, most)) {
    if (enough >= most) return std::nullopt;
  }
  return *std::ranges::partition_point(std::views::iota((enough / 2) + 1, enough + 1), falls_short);
}

}  // namespace sandfleet
