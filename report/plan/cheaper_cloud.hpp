#pragma once

#include <optional>
#include <span>
#include <string>

#include "report/plan/answer.hpp"

namespace sandfleet {

// Names the provider and plan among `choices` that does the answer's work for least, if that is less than the answer.
[[nodiscard]] std::optional<std::string> name_cheaper_cloud(const PlanAnswer& answer,
                                                            std::span<const PlanTerms> choices);

}  // namespace sandfleet
