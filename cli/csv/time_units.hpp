#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace sandfleet::csv {

// Takes "ms", "Seconds" and the like.
[[nodiscard]] std::optional<std::chrono::nanoseconds> time_unit_named(std::string_view name);

}  // namespace sandfleet::csv
