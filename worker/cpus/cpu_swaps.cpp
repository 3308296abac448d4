#include "worker/cpus/cpu_swaps.hpp"

#include <map>
#include <optional>

namespace sandfleet {
namespace {

struct CpuUse {
  int sandboxes = 0;
  bool has_changed = false;
};

// Among equals, a CPU whose use has not changed yet comes first.
std::optional<int> least_used(const std::map<int, CpuUse>& uses, const std::set<int>& excluded) {
  std::optional<int> best;
  std::pair<int, bool> lowest;
  for (const auto& [cpu, use] : uses) {
    const std::pair rank(use.sandboxes, use.has_changed);
    if (excluded.contains(cpu) || (best && rank >= lowest)) continue;
    best = cpu;
    lowest = rank;
  }
  return best;
}

bool is_worth_moving(const CpuUse& from, const CpuUse& to) {
  const int difference = from.sandboxes - to.sandboxes;
  const bool takes_turn = difference == 1 && to.sandboxes > 0 && !from.has_changed && !to.has_changed;
  return difference > 1 || takes_turn;
}

}  // namespace

std::vector<CpuSwap> plan_cpu_swaps(const std::vector<std::set<int>>& busy_cpus, const std::set<int>& host_cpus) {
  std::map<int, CpuUse> uses;
  for (const int cpu : host_cpus) uses[cpu];
  for (const std::set<int>& cpus : busy_cpus) {
    for (const int cpu : cpus) {
      if (host_cpus.contains(cpu)) ++uses[cpu].sandboxes;
    }
  }
  std::vector<CpuSwap> swaps;
  for (std::size_t sandbox = 0; sandbox < busy_cpus.size(); ++sandbox) {
    std::set<int> own = busy_cpus[sandbox];
    for (const int from : busy_cpus[sandbox]) {
      if (!host_cpus.contains(from) || uses[from].sandboxes == 1) continue;
      const std::optional<int> to = least_used(uses, own);
      if (!to || !is_worth_moving(uses[from], uses[*to])) continue;
      uses[from] = {uses[from].sandboxes - 1, /*has_changed=*/true};
      uses[*to] = {uses[*to].sandboxes + 1, /*has_changed=*/true};
      own.erase(from);
      own.insert(*to);
      swaps.push_back({sandbox, from, *to});
    }
  }
  return swaps;
}

}  // namespace sandfleet
