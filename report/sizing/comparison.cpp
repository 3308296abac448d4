#include "report/sizing/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace sandfleet {
namespace {

constexpr int kTimelineParts = 300;

std::set<int> sizes_around(int size) {
  std::set<int> sizes{size - 1, size + 1};
  for (const double share : {0.25, 0.5, 0.625, 0.75, 0.875, 1.0, 1.125, 1.25, 1.5}) {
    sizes.insert(static_cast<int>(std::lround(size * share)));
  }
  sizes.erase(0);
  return sizes;
}

}  // namespace

std::optional<double> SizingComparison::waste_over_best_fixed() const {
  if (!best_fixed || best_fixed->result.waste_s <= 0) return std::nullopt;
  return result.waste_s / best_fixed->result.waste_s;
}

SizingComparison compare_pools(const SizingQuestion& question, const std::function<void(Duration)>& progress) {
  const Trace& trace = question.trace;
  SizingComparison comparison;
  const auto part = std::chrono::ceil<std::chrono::seconds>((question.span() / kTimelineParts) + Duration(1));
  const SizeWatcher watch = [&](Duration at, int size) {
    auto& points = comparison.largest_sizes;
    if (at % part == Duration(0)) {
      points.push_back({to_seconds(at), 0});
      progress(at);
    }
    points.back().y = std::max<double>(points.back().y, size);
  };
  comparison.result = question.fixed_size ? simulate_fixed(trace, question.rules, *question.fixed_size)
                                          : simulate_adaptive(trace, question.rules, question.goal, watch);

  const std::optional<int> best = smallest_fixed_size(trace, question.rules, question.goal.hit_target, kMostWarm);
  for (const int size : sizes_around(best.value_or(std::max(1, comparison.result.largest_size)))) {
    comparison.fixed.push_back({size, simulate_fixed(trace, question.rules, size)});
    if (size == best) comparison.best_fixed = comparison.fixed.back();
  }
  return comparison;
}

}  // namespace sandfleet
