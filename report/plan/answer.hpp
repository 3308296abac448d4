// What a planner asked, and all that `plan` works out from it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cost_model/outlook.hpp"

namespace sandfleet {

struct PlanQuestion {
  Workload work;
  bool has_volume = false;  // Without one, there is only the break-even.
  Origin volume_origin;
  Origin duration_origin;
  bool is_duration_sampled = false;  // It is the mean of a trace's runs, and so open to chance.
  PlanTerms terms;
  std::optional<double> growth;  // A share a month.
  std::vector<std::string> caveats;
};

struct PlanOption {
  const char* name;
  const char* title;
  Deployment deployment;
};

struct PlanAnswer {
  PlanQuestion question;
  Verdict verdict;
  Verdict plain;  // By the plain formula, for comparison. Only JSON and CSV have it.
  Deployment all_local;
  std::vector<Variation> sensitivity;
  std::vector<FutureMonth> months;  // Only with growth.
  std::optional<int> payback_month;
  std::optional<BreakEvenRange> range;  // Only with a trace.

  [[nodiscard]] std::array<PlanOption, 3> options() const;
  [[nodiscard]] std::optional<double> usd_per_1000_runs(const Deployment& deployment) const;
  [[nodiscard]] std::optional<double> break_even_hours_per_day(const Verdict& of) const;
  [[nodiscard]] std::vector<Breach> breaches_of(const Deployment& deployment) const;
};

[[nodiscard]] PlanAnswer answer_plan(const PlanQuestion& question);

}  // namespace sandfleet
