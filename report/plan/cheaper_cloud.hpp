#pragma once

#include <optional>
#include <span>
#include <string>

#include "report/plan/answer.hpp"

namespace sandfleet {

// A sentence that names the provider and plan among `choices` that would do the work for least. Nothing if none is
// cheaper than the answer.
[[nodiscard]] std::optional<std::string> name_cheaper_cloud(const PlanAnswer& answer,
                                                            std::span<const PlanTerms> choices);

}  // namespace sandfleet
