#pragma once

#include <array>
#include <optional>

#include "core/time.hpp"
#include "pool/sizing/learned.hpp"

namespace sandfleet {

// Foresees bursts that come out of silence at even intervals, however long, as a scheduled job's do.
class Timetable {
 public:
  // So long a silence ends a burst.
  static constexpr double kLeastSilenceS = 30;

  void arrival(WallTime now, double silence_s, Duration lead);

  // The most runs that will come within one start time, around `time`: 0 between bursts. Nothing if it cannot tell.
  [[nodiscard]] std::optional<double> peak_around(WallTime time) const;

  void visit(const LearnedVisitor& visitor);

 private:
  // Of the last bursts, the newest first.
  std::array<double, 3> onsets_s_{};
  std::array<double, 3> peaks_{};

  // Runs in the current stretch of one start time, and in the one before.
  WallTime stretch_began_;
  std::array<double, 2> counts_{};
};

}  // namespace sandfleet
