#pragma once

#include <array>

#include "core/time.hpp"
#include "pool/sizing/learned.hpp"

namespace sandfleet {

// The part of a Sizer that measures how fast runs have been arriving, as moving averages over several spans of time. It
// keeps no dates, so the time for which a daemon was down does not count as silence.
class Traffic {
 public:
  static constexpr std::array kSpansS{0.7, 2.5, 10.0, 40.0, 200.0, 1500.0};
  using Rates = std::array<double, kSpansS.size()>;

  void pass(Duration time);
  void arrival();

  [[nodiscard]] bool has_begun() const { return gaps_ > 0; }
  [[nodiscard]] double silence_s() const { return silence_s_; }
  [[nodiscard]] double longest_recent_gap_s() const { return longest_gap_s_; }

  // Runs a second over each span. A span with few runs is drawn toward the rate of the next longer one.
  [[nodiscard]] Rates rates() const;

  // Over the last 10,000 runs or so, however long they took.
  [[nodiscard]] double usual_rate() const { return gaps_ / (gaps_s_ + 1); }

  void visit(const LearnedVisitor& visitor);

 private:
  Rates counts_{};
  Rates watched_s_{};  // The time that each count covers. It decays as the counts do.
  double silence_s_ = 0;
  double longest_gap_s_ = 0;
  double gaps_ = 0;
  double gaps_s_ = 0;
};

}  // namespace sandfleet
