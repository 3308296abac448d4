#pragma once

#include <optional>

#include "core/calendar.hpp"

namespace sandfleet {

// What an operator pays besides the host and the sandboxes, and how reports divide time.
struct CostSettings {
  std::optional<double> ops_usd_per_month;
  std::optional<double> fees_usd_per_month;
  Calendar calendar;
};

}  // namespace sandfleet
