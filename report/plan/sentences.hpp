// A plan in words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/plan/answer.hpp"

namespace sandfleet {

[[nodiscard]] std::string recommendation(const PlanQuestion& question, const PlanResult& result,
                                         const std::optional<BreakEvenRange>& range = {});

// What could make the answer wrong or unworkable.
[[nodiscard]] std::vector<std::string> warnings_on(const PlanAnswer& answer);

// Remarks on waiting, growth and payback.
[[nodiscard]] std::vector<std::string> remarks_on(const PlanAnswer& answer);

}  // namespace sandfleet
