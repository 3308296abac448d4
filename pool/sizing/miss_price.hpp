#pragma once

#include "core/time.hpp"
#include "pool/sizing/learned.hpp"

namespace sandfleet {

// How much idle time a miss is worth. Feedback moves it until the misses just stay within the hit target, whatever the
// forecast gets wrong. It saves up some misses first, as they come in clusters.
class MissPrice {
 public:
  struct Run {
    WallTime at;
    bool is_hit = false;
    bool could_have_hit = true;  // Not if the pool was at a limit, or had had no time to fill.
  };

  void arrival(const Run& run, double hit_target, Duration lead);

  // In mean gaps between runs, which makes it alike for any rate.
  [[nodiscard]] double in_gaps(double hit_target) const;

  void visit(const LearnedVisitor& visitor);

 private:
  [[nodiscard]] double reserve() const;

  double log_level_ = 0;
  double allowed_so_far_ = 0;
  double credit_ = 0;     // Misses that the target allowed and that did not happen.
  double cluster_ = 1.5;  // The size of the cluster that a miss is usually part of.
  double misses_in_cluster_ = 0;
  WallTime last_miss_;
};

}  // namespace sandfleet
