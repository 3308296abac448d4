#include "pool/sizing/traffic.hpp"

#include <algorithm>
#include <cmath>

namespace sandfleet {
namespace {

// The weight, in runs, that a span's rate gives to the next longer span's.
constexpr double kRunsBorrowed = 0.3;
// The silence assumed before the first run. Without it, a first batch would look like an infinite rate.
constexpr double kWatchedBeforeS = 2.5;

}  // namespace

void Traffic::pass(Duration time) {
  if (!has_begun() || time <= Duration(0)) return;
  silence_s_ += to_seconds(time);
  for (std::size_t span = 0; span < kSpansS.size(); ++span) {
    const double kept = std::exp(-to_seconds(time) / kSpansS[span]);
    counts_[span] = counts_[span] < 1e-30 ? 0 : counts_[span] * kept;  // Denormal numbers are slow.
    watched_s_[span] = std::lerp(kSpansS[span], watched_s_[span], kept);
  }
}

void Traffic::arrival() {
  for (std::size_t span = 0; span < kSpansS.size(); ++span) {
    if (!has_begun()) watched_s_[span] = -kSpansS[span] * std::expm1(-kWatchedBeforeS / kSpansS[span]);
    ++counts_[span];
  }
  longest_gap_s_ = std::max(silence_s_, longest_gap_s_ * 0.999);
  gaps_s_ = (gaps_s_ * 0.9999) + silence_s_;
  gaps_ = (gaps_ * 0.9999) + 1;
  silence_s_ = 0;
}

Traffic::Rates Traffic::rates() const {
  Rates rates{};
  rates.back() = (counts_.back() + 0.1) / watched_s_.back();
  for (std::size_t span = rates.size() - 1; span-- > 0;) {
    rates[span] = (counts_[span] + kRunsBorrowed) / (watched_s_[span] + (kRunsBorrowed / rates[span + 1]));
  }
  return rates;
}

void Traffic::visit(const LearnedVisitor& visitor) {
  visitor("counts", counts_);
  visitor("watched_s", watched_s_);
  visitor("silence_s", {&silence_s_, 1});
  visitor("longest_gap_s", {&longest_gap_s_, 1});
  visitor("gaps", {&gaps_, 1});
  visitor("gaps_s", {&gaps_s_, 1});
  // The rates' logarithms are taken later, so restored values must not be negative.
  for (double* value : {&silence_s_, &gaps_s_}) *value = std::max(*value, 0.0);
  for (double& count : counts_) count = std::max(count, 0.0);
  for (double& watched_s : watched_s_) watched_s = std::max(watched_s, 0.1);
}

}  // namespace sandfleet
