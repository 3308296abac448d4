// How a plan's answer moves with its assumptions, and with time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cost_model/capacity.hpp"

namespace sandfleet {

// The answer to one question.
struct Verdict {
  std::optional<double> break_even_runs_per_day;
  Deployment all_cloud;
  Deployment best;
  bool is_break_even_at_limit = false;  // Hosts take over because the provider's limits end there, and not by price.
};

[[nodiscard]] Verdict judge(const Workload& work, const PlanTerms& terms);

// An end that is missing means never.
struct BreakEvenRange {
  std::optional<double> low;
  std::optional<double> high;
};

// Where the break-even of the traffic that a trace samples may lie. The workload has a replay.
[[nodiscard]] BreakEvenRange break_even_range(const Workload& work, const PlanTerms& terms, bool is_duration_sampled);

struct Variation {
  enum class Input : std::uint8_t { runs_per_day, duration_s, host_usd_per_month, ops_usd_per_month };

  Input input;
  double value = 0;
  Verdict verdict;
};

// Each input at half and at twice its value. The volume is left alone if it is 0.
[[nodiscard]] std::vector<Variation> sensitivity(const Workload& work, const PlanTerms& terms);

inline constexpr int kMonthsAhead = 120;

struct FutureMonth {
  int month = 0;  // From now, which is 0.
  double runs_per_day = 0;
  Deployment all_cloud;
  Deployment best;
};

// Up to kMonthsAhead, or until the workload is past the limits. `growth` is a share a month.
[[nodiscard]] std::vector<FutureMonth> project(const Workload& work, const PlanTerms& terms, double growth);

// The first whose cheapest option has another number of hosts than now.
[[nodiscard]] const FutureMonth* first_change(const std::vector<FutureMonth>& months);

// The month, from 1, by whose end so many hosts have saved their upfront price. Nothing if it is past their term.
[[nodiscard]] std::optional<int> payback_month(const Workload& work, const PlanTerms& terms, double hosts,
                                               double growth);

}  // namespace sandfleet
