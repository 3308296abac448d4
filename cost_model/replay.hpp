#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "core/trace.hpp"

namespace sandfleet {

// What finds every local slot busy, as shares of the whole.
struct Overflow {
  double time_share = 1;
  double run_share = 1;
};

// How a trace's runs fall on top of each other, at its own volume and at others. docs/cost-model.md gives the method.
class Replay {
 public:
  using Progress = std::function<void(std::size_t done, std::size_t total)>;
  static constexpr std::size_t kTimelineParts = 120;

  // The runs have some length in all, and stand for a stretch of `span`.
  Replay(Trace trace, Duration span, const Progress& progress = {});

  [[nodiscard]] const Trace& trace() const { return trace_; }
  [[nodiscard]] Duration span() const { return span_; }
  [[nodiscard]] double load() const { return load_; }
  [[nodiscard]] Duration longest_run() const { return longest_run_; }

  // The most runs at once in each equal part of the span.
  [[nodiscard]] const std::vector<double>& timeline() const { return timeline_; }

  // At the trace's own load, these are exact.
  [[nodiscard]] Overflow overflow(double slots, double load) const;
  [[nodiscard]] double peak(double load) const;

  // The fewest slots, in whole `step`s, that leave at most `share` of the runs waiting in a first-come queue.
  [[nodiscard]] double slots_for_waiting(double share, double step, double load) const;

  // The smallest fixed pool that leaves at most `share` of the runs without a warm sandbox, at the trace's own load.
  [[nodiscard]] double pool_for_missing(double share, Duration start_time) const;

  [[nodiscard]] std::size_t most_arrivals_within(Duration window) const;

 private:
  // One pass over the runs, or a variation of them.
  struct Pass {
    double load = 0;
    std::vector<Overflow> overflow;     // By the number of slots, up to the peak.
    std::vector<double> share_finding;  // Of runs that find at least so many others running.

    [[nodiscard]] Overflow overflow_at(double slots) const;
  };

  [[nodiscard]] Pass play(const std::vector<Trace::Arrival>& runs, double stretch, const Progress& progress = {},
                          std::optional<Duration> each_for = {}) const;
  void play_fewer();
  void play_faster();
  void draw_timeline();
  [[nodiscard]] bool waits_at_most(double share, std::size_t slots) const;

  // `figure` of the passes on either side of `load`, weighted by how near they are.
  [[nodiscard]] double between_passes(double load, const std::function<double(const Pass&)>& figure) const;

  Trace trace_;
  Duration span_;
  double load_ = 0;
  Duration longest_run_{};
  std::vector<double> timeline_;
  std::vector<Pass> passes_;  // In order of load.
  mutable std::map<Duration, Pass> pools_by_start_time_;
};

}  // namespace sandfleet
