// Made-up traffic for the pool's tests. The seed is fixed, so that a failure repeats.
#pragma once

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "core/trace.hpp"

namespace sandfleet::test {

inline Trace trace_at(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  Trace trace;
  for (const double at : seconds) trace.arrivals.push_back({from_seconds(at)});
  return trace;
}

// Poisson arrivals, at a rate that is steady within each second.
inline Trace random_trace(int seconds, const std::function<double(int second)>& rate_at) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<double> times;
  for (int second = 0; second < seconds; ++second) {
    if (rate_at(second) <= 0) continue;
    for (int left = std::poisson_distribution(rate_at(second))(random); left > 0; --left) {
      times.push_back(second + std::uniform_real_distribution()(random));
    }
  }
  return trace_at(std::move(times));
}

inline Trace steady_trace(int seconds, double rate) {
  return random_trace(seconds, [rate](int /*second*/) { return rate; });
}

}  // namespace sandfleet::test
