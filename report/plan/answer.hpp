// The question that `sandfleet plan` is asked, and all that it works out from that.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cost_model/evaluation.hpp"

namespace sandfleet {

struct PlanQuestion {
  Workload work;
  bool has_volume = false;  // Without a volume, the answer has only the break-even.
  Origin volume_origin;
  Origin duration_origin;
  bool is_duration_sampled = false;  // The mean duration is that of a trace's runs, and so has a sampling error.
  PlanTerms terms;
  std::optional<double> growth;  // Of the volume each month: 0.1 is 10%.
  std::vector<std::string> caveats;
};

// One of the deployments that a plan compares, with its name for programs and its title for people.
struct PlanOption {
  const char* name;
  const char* title;
  Deployment deployment;
};

struct PlanAnswer {
  PlanQuestion question;
  PlanResult result;
  PlanResult plain;  // By the plain formula, for comparison. Only JSON and CSV have it.
  Deployment all_local;
  std::vector<Variation> sensitivity;
  std::vector<FutureMonth> months;  // Only with growth.
  std::optional<int> payback_month;
  std::optional<BreakEvenRange> range;  // Only with a trace.

  [[nodiscard]] std::array<PlanOption, 3> options() const;
  [[nodiscard]] std::optional<double> usd_per_1000_runs(const Deployment& deployment) const;
  [[nodiscard]] std::optional<double> break_even_hours_per_day(const PlanResult& of) const;
  [[nodiscard]] std::vector<ExceededLimit> limits_exceeded_by(const Deployment& deployment) const;
};

[[nodiscard]] PlanAnswer answer_plan(const PlanQuestion& question);

}  // namespace sandfleet
