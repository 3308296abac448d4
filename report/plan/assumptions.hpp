#pragma once

#include <string>
#include <vector>

#include "report/document.hpp"
#include "report/plan/answer.hpp"

namespace sandfleet {

struct Assumption {
  std::string name;
  std::string title;
  Cell value;
  Unit unit = Unit::text;
  Origin origin;
};

// Every input that the answer depends on.
[[nodiscard]] std::vector<Assumption> assumptions_of(const PlanQuestion& question);

[[nodiscard]] Table assumptions_table(const PlanQuestion& question);

}  // namespace sandfleet
