#pragma once

#include <algorithm>
#include <limits>
#include <vector>

namespace sandfleet {

// The max-min fair share of `cores`: the most that any one sandbox gets when each asks for its entry in `demands`.
// Sandboxes that ask for less than an equal part get what they ask for, and the others divide the rest equally.
// Infinite if the host has enough for all.
[[nodiscard]] inline double fair_cpu_share(std::vector<double> demands, double cores) {
  std::ranges::sort(demands);
  for (std::size_t served = 0; served < demands.size(); ++served) {
    const double equal_part = cores / static_cast<double>(demands.size() - served);
    if (demands[served] > equal_part) return equal_part;
    cores -= demands[served];
  }
  return std::numeric_limits<double>::infinity();
}

}  // namespace sandfleet
