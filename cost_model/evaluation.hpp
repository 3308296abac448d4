// What `sandfleet plan` recommends, and how that moves with the assumptions and with time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cost_model/capacity.hpp"

namespace sandfleet {

// The cheapest option for one workload under one set of terms, beside the cloud alone.
struct PlanResult {
  std::optional<double> break_even_runs_per_day;
  Deployment all_cloud;
  Deployment best;
  // Hosts take over because the provider's limits end there, and not because they are cheaper.
  bool is_break_even_at_limit = false;
};

[[nodiscard]] PlanResult evaluate_plan(const Workload& work, const PlanTerms& terms);

// A bound that is missing means that hosts never win.
struct BreakEvenRange {
  std::optional<double> low;
  std::optional<double> high;
};

// The range in which the true break-even may lie, given that a trace is only a sample of the traffic. `work` must have
// a replay.
[[nodiscard]] BreakEvenRange break_even_range(const Workload& work, const PlanTerms& terms, bool is_duration_sampled);

// The recommendation with one input changed to `value`.
struct Variation {
  enum class Input : std::uint8_t { runs_per_day, duration_s, host_usd_per_month, ops_usd_per_month };

  Input input;
  double value = 0;
  PlanResult result;
};

// Varies each input to half and to twice its value. An input that is 0 is left out.
[[nodiscard]] std::vector<Variation> sensitivity(const Workload& work, const PlanTerms& terms);

inline constexpr int kMonthsAhead = 120;

struct FutureMonth {
  int month = 0;  // Months from now.
  double runs_per_day = 0;
  Deployment all_cloud;
  Deployment best;
};

// Each month up to kMonthsAhead, or until the workload is too large to plan for. A `growth` of 0.1 is 10% a month.
[[nodiscard]] std::vector<FutureMonth> project(const Workload& work, const PlanTerms& terms, double growth);

// The first month whose cheapest option has another number of hosts than now. Null if there is none.
[[nodiscard]] const FutureMonth* first_change(const std::vector<FutureMonth>& months);

// The month, counted from 1, by whose end `hosts` hosts have saved their upfront price. Nothing if that takes longer
// than their term, or if nothing is paid upfront.
[[nodiscard]] std::optional<int> payback_month(const Workload& work, const PlanTerms& terms, double hosts,
                                               double growth);

}  // namespace sandfleet
