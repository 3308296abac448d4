#include "pool/sizing/miss_price.hpp"

#include <algorithm>
#include <cmath>

namespace sandfleet {
namespace {

constexpr double kFirstPrice = 1.1;  // The price starts at this, divided by the share of misses allowed.
constexpr double kLevelGain = 0.07;
constexpr double kCreditGain = 0.35;
constexpr double kMostReserves = 3.5;  // Caps the credit, so that a good week does not excuse a bad hour.
constexpr double kMostDebtReserves = 10;

}  // namespace

// The credit to aim for. It grows with the record, because over a long record it costs little to save up for a larger
// cluster than any seen so far.
double MissPrice::reserve() const { return 4 + (1.2 * cluster_) + std::min(30.0, 0.02 * allowed_so_far_); }

void MissPrice::arrival(const Run& run, double hit_target, Duration lead) {
  const double allowed = 1 - hit_target;
  allowed_so_far_ += allowed;
  const double missed = run.is_hit ? 0 : 1;
  credit_ = std::clamp(credit_ + allowed - missed, -kMostDebtReserves * reserve(), kMostReserves * reserve());
  if (!run.could_have_hit) return;
  if (!run.is_hit) {
    misses_in_cluster_ = run.at - last_miss_ > 2 * lead ? 1 : misses_in_cluster_ + 1;
    last_miss_ = run.at;
    cluster_ = std::lerp(cluster_, (2 * misses_in_cluster_) - 1, 0.02);
  }
  // Aim at the whole allowance of misses only once the reserve has been built up.
  const double spent = std::clamp(0.55 + (0.4 * credit_ / reserve()), 0.4, 1.0);
  log_level_ = std::clamp(log_level_ + (kLevelGain * (missed - (allowed * spent)) / std::sqrt(cluster_)), -6.0, 6.0);
}

double MissPrice::in_gaps(double hit_target) const {
  const double urgency = std::clamp(kCreditGain * (1 - (credit_ / reserve())), -3.0, 2.7);
  return kFirstPrice / (1 - hit_target) * std::exp(log_level_ + urgency);
}

void MissPrice::visit(const LearnedVisitor& visitor) {
  visitor("price_log_level", {&log_level_, 1});
  visitor("misses_allowed", {&allowed_so_far_, 1});
  visitor("miss_credit", {&credit_, 1});
  visitor("miss_cluster", {&cluster_, 1});
  cluster_ = std::max(cluster_, 1.0);
}

}  // namespace sandfleet
