// One charge, to be written under the column names of FOCUS, the FinOps Open Cost and Usage Specification.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/calendar.hpp"
#include "report/document.hpp"

namespace sandfleet {

struct FocusCharge {
  enum class Category : std::uint8_t { usage, purchase, adjustment };

  Period period;
  Category category = Category::usage;
  std::string description;
  std::string provider;  // A backend's name.
  double usd = 0;
  std::optional<double> sandbox_seconds;
  std::string tenant;
  std::map<std::string, std::string> tags;
};

// `calendar` gives each charge its billing period, the month in which it starts.
[[nodiscard]] Table focus_table(const std::vector<FocusCharge>& charges, const Calendar& calendar);

}  // namespace sandfleet
