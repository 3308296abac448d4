// The planner's quick answer, from formulas alone, for the cost report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cost_model/plan_terms.hpp"
#include "report/document.hpp"

namespace sandfleet {

struct ObservedWork {
  double runs_per_day = 0;
  double mean_duration_s = 0;
  std::vector<RunsOfSize> sizes;
};

// A recommendation in a sentence, with the chart and the assumptions behind it.
struct Advice {
  std::string sentence;
  Chart curves;
  Table assumptions;
};

// Nothing if the work is past the planner's limits, or does not fit on the host.
[[nodiscard]] std::optional<Advice> advise(const ObservedWork& work, const PlanTerms& terms);

}  // namespace sandfleet
