// Finds the few rows, such as one with a mistyped year, that lie so far from the rest of a trace that they would
// stretch it and thin out its rate.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "core/time.hpp"

namespace sandfleet::csv {

struct StrayRows {
  bool are_early = false;  // They come before the other rows. Otherwise they come after.
  std::size_t count = 0;
  Duration gap{};  // Between them and the other rows.
};

// `time_of` gives the time of each of the rows, which are in order of time.
[[nodiscard]] std::optional<StrayRows> find_stray_rows(std::size_t rows,
                                                       const std::function<Duration(std::size_t)>& time_of);

}  // namespace sandfleet::csv
