// The planner's quick answer, by formula, for a page that is mainly about something else.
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

struct Advice {
  std::string sentence;
  Chart curves;
  Table assumptions;
};

// Nothing if the work is past the planner's limits, or does not fit on the host.
[[nodiscard]] std::optional<Advice> advise(const ObservedWork& work, const PlanTerms& terms);

}  // namespace sandfleet
