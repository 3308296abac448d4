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
  Verdict plain;
  Verdict with_overheads;
  Deployment all_local;
  std::vector<Variation> sensitivity;
  std::vector<FutureMonth> months;  // Only with growth.
  std::optional<int> payback_month;

  // The one of the two that the terms ask for. Everything else counts as it does.
  [[nodiscard]] const Verdict& verdict() const { return question.terms.counts_overheads ? with_overheads : plain; }

  [[nodiscard]] std::array<PlanOption, 3> options() const;
  [[nodiscard]] std::optional<double> usd_per_1000_runs(const Deployment& deployment) const;
  [[nodiscard]] std::optional<double> break_even_hours_per_day(const Verdict& of) const;
  [[nodiscard]] std::vector<Breach> breaches_of(const Deployment& deployment) const;
};

[[nodiscard]] PlanAnswer answer_plan(const PlanQuestion& question);

}  // namespace sandfleet
