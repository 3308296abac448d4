#pragma once

#include <cstddef>
#include <set>
#include <vector>

namespace sandfleet {

// Has a sandbox's threads trade one CPU for another, and the other for the one.
struct CpuSwap {
  std::size_t sandbox = 0;  // An index into `busy_cpus`.
  int from = 0;
  int to = 0;
};

// Spreads pinned sandboxes evenly over `host_cpus`. `busy_cpus` has, for each sandbox, the CPUs that it keeps busy.
//
// Where the sandboxes do not divide evenly, some of them move to a CPU that has one sandbox fewer. The earlier a
// sandbox is listed, the likelier it is to move, so with lists in random order all get the same share over time.
[[nodiscard]] std::vector<CpuSwap> plan_cpu_swaps(const std::vector<std::set<int>>& busy_cpus,
                                                  const std::set<int>& host_cpus);

}  // namespace sandfleet
