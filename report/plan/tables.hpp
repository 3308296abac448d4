#pragma once

#include "report/document.hpp"
#include "report/focus.hpp"
#include "report/plan/answer.hpp"

namespace sandfleet {

// These two need a question with a volume.
[[nodiscard]] Table options_table(const PlanAnswer& answer);
[[nodiscard]] std::vector<FocusCharge> planned_charges(const PlanAnswer& answer, WallTime start);

[[nodiscard]] Table sensitivity_table(const PlanAnswer& answer);
[[nodiscard]] Table growth_table(const PlanAnswer& answer);

// A row for each option, with and without overheads. Without a volume, a row for each break-even.
[[nodiscard]] Table plan_csv(const PlanAnswer& answer);

// The figures of an option, under the names that JSON and CSV share.
[[nodiscard]] std::vector<std::pair<const char*, Cell>> measures_of(const PlanAnswer& answer, const Deployment& option);

[[nodiscard]] const char* name_of(Variation::Input input);

}  // namespace sandfleet
