// Turns a trace into a workload: replays it, fits its pattern, and simulates the cloud pool that it would get.
#pragma once

#include "cost_model/plan_terms.hpp"
#include "cost_model/replay.hpp"

namespace sandfleet {

// The result is valid only for these `terms`: their slots, start time, pool and window on starts. Without
// `rules.weigh`, every run has the size in `terms`.
[[nodiscard]] Workload traced_workload(const Trace& trace, Duration span, const PlanTerms& terms,
                                       ReplayRules rules = {});

}  // namespace sandfleet
