#pragma once

#include "core/time.hpp"
#include "pool/sizing/learned.hpp"

namespace sandfleet {

// The part of a Sizer that says how much idle time is worth spending to avoid one miss.
//
// Feedback moves the price until the misses just stay within the hit target, whatever the forecast gets wrong. Misses
// come in clusters, so it first builds up a reserve of allowed misses.
class MissPrice {
 public:
  struct Run {
    WallTime at;
    bool is_hit = false;
    bool could_have_hit = true;  // False if the pool was at a limit, or had had no time to fill.
  };

  void arrival(const Run& run, double hit_target, Duration lead);

  // The price, in units of the mean gap between runs. In that unit it is about the same at any rate.
  [[nodiscard]] double in_gaps(double hit_target) const;

  void visit(const LearnedVisitor& visitor);

 private:
  [[nodiscard]] double reserve() const;

  double log_level_ = 0;  // The slowly learned part of the price, as a logarithm.
  double allowed_so_far_ = 0;
  double credit_ = 0;     // Misses that the target allowed and that did not happen.
  double cluster_ = 1.5;  // The usual size of the cluster that a miss is part of.
  double misses_in_cluster_ = 0;
  WallTime last_miss_;
};

}  // namespace sandfleet
