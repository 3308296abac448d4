#pragma once

#include <vector>

#include "report/focus.hpp"
#include "report/spend/spend.hpp"

namespace sandfleet {

// One charge for each kind of cost in each group. The report must be grouped by time and by backend.
[[nodiscard]] std::vector<FocusCharge> charges_of(const SpendReport& report);

// The query, with what `charges_of` needs added to its grouping.
[[nodiscard]] SpendQuery for_charges(const SpendQuery& query);

}  // namespace sandfleet
