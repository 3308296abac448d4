#pragma once

#include <deque>
#include <string>

#include "backends/usage_monitor.hpp"

namespace sandfleet {

// The latest events and measurements of one long-lived sandbox, for its client. The sandbox owns it. It is not stored,
// so it begins anew with each daemon.
class History {
 public:
  static constexpr std::size_t kMostEvents = 200;
  static constexpr std::size_t kMostEventBytes = 200;
  static constexpr std::size_t kMostSamples = 120;

  struct Event {
    WallTime at;  // In whole milliseconds, and later than the one before, so that it can serve as a cursor.
    std::string text;
  };

  struct Sample {
    WallTime at;
    SandboxUsage usage;
    double cores = 0;  // In use on average, since the sample before or the sandbox's start.
  };

  explicit History(WallTime started) : started_(started) {}

  void add(WallTime at, std::string_view text) {
    using std::chrono::milliseconds;
    at = std::chrono::floor<milliseconds>(events_.empty() ? at : std::max(at, events_.back().at + milliseconds(1)));
    if (events_.size() == kMostEvents) events_.pop_front();
    events_.push_back({at, std::string(text.substr(0, kMostEventBytes))});
  }

  void add(WallTime at, const SandboxUsage& usage) {
    const Sample before = samples_.empty() ? Sample{.at = started_} : samples_.back();
    const double cpu_s = to_seconds(std::max(Duration(0), usage.cpu - before.usage.cpu));  // A restore resets it.
    if (samples_.size() == kMostSamples) samples_.pop_front();
    samples_.push_back({at, usage, at > before.at ? cpu_s / to_seconds(at - before.at) : 0});
  }

  [[nodiscard]] const std::deque<Event>& events() const { return events_; }
  [[nodiscard]] const std::deque<Sample>& samples() const { return samples_; }

 private:
  WallTime started_;
  std::deque<Event> events_;
  std::deque<Sample> samples_;
};

}  // namespace sandfleet
