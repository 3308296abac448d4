// The planner's quick answer, by formula, for a page that is mainly about something else.
#pragma once

#include <cstdint>
#include <string>

#include "cost_model/catalogue.hpp"
#include "cost_model/cost_settings.hpp"
#include "report/document.hpp"

namespace sandfleet {

struct ObservedWork {
  double runs_per_day = 0;
  double mean_duration_s = 0;
  double vcpus = 0;
  std::int64_t memory_bytes = 0;
};

struct Advice {
  std::string sentence;
  Chart curves;
  Table assumptions;
};

// Nothing if the work is past the planner's limits, or does not fit on the default host.
[[nodiscard]] std::optional<Advice> advise(const ObservedWork& work, const Catalogue& catalogue,
                                           const CostSettings& settings);

}  // namespace sandfleet
