#pragma once

#include <array>
#include <optional>

#include "core/time.hpp"
#include "pool/sizing/learned.hpp"

namespace sandfleet {

// The part of a Sizer that foresees bursts which come out of silence at even intervals of any length, as those of a
// scheduled job do.
class Timetable {
 public:
  // A silence of this length ends a burst.
  static constexpr double kLeastSilenceS = 30;

  void arrival(WallTime now, double silence_s, Duration lead);

  // The most runs expected within one start time around `time`, which is 0 between bursts. Nothing if the bursts follow
  // no timetable.
  [[nodiscard]] std::optional<double> peak_around(WallTime time) const;

  void visit(const LearnedVisitor& visitor);

 private:
  // When each of the last three bursts began, and its most runs within a start time. The newest is first.
  std::array<double, 3> onsets_s_{};
  std::array<double, 3> peaks_{};

  // Runs in the current stretch of one start time, and in the one before.
  WallTime stretch_began_;
  std::array<double, 2> counts_{};
};

}  // namespace sandfleet
