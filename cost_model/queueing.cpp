#include "cost_model/queueing.hpp"

#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>

namespace sandfleet {
namespace {

// Sums the series for 1 / B from the end whose terms matter, and stops when they vanish. That takes on the order of
// sqrt(load) steps.
double erlang_b(std::int64_t slots, double load) {
  double reciprocal = 1;
  double term = 1;
  for (std::int64_t left = slots; left > 0 && term > reciprocal * 1e-17; --left) {
    term *= static_cast<double>(left) / load;
    reciprocal += term;
    if (reciprocal > 1e18) return 0;
  }
  return 1 / reciprocal;
}

}  // namespace

double share_overflowing(double slots, double load) {
  if (slots <= 0) return 1;
  if (load <= 0) return 0;
  const double whole = std::floor(slots);
  const double share = erlang_b(static_cast<std::int64_t>(whole), load);
  const double with_one_more = load * share / (whole + 1 + (load * share));
  return std::lerp(share, with_one_more, slots - whole);
}

double share_waiting(double slots, double load) {
  if (slots <= load) return 1;
  const double overflowing = share_overflowing(slots, load);
  return overflowing / (1 - (load / slots * (1 - overflowing)));
}

double chance_exceeding(double count, double mean) {
  constexpr double kMostMeanSummed = 400;
  if (mean > kMostMeanSummed) {
    // Wilson and Hilferty: the cube root of a gamma variable is nearly normal.
    const double shape = count + 1;
    const double deviations = (std::cbrt(mean / shape) - 1 + (1 / (9 * shape))) * 3 * std::sqrt(shape);
    return std::erfc(-deviations / std::numbers::sqrt2) / 2;
  }
  double mass = std::exp(-mean);
  double chance = 1 - mass;
  for (int next = 1; next <= count && mass > 0; ++next) {
    mass *= mean / next;
    chance -= mass;
  }
  return chance;
}

double count_rarely_exceeded(double mean, double chance) {
  return least_enough(0, [&](double count) { return chance_exceeding(count, mean) <= chance; });
}

double least_enough(double least, const std::function<bool(double)>& is_enough) {
  double too_few = least - 1;
  double stride = 1;
  while (!is_enough(too_few + stride)) too_few += std::exchange(stride, 2 * stride);
  while ((stride /= 2) >= 1) {
    if (!is_enough(too_few + stride)) too_few += stride;
  }
  return too_few + 1;
}

}  // namespace sandfleet
