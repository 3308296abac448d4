#pragma once

#include <optional>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

// Demand for sandboxes, from a user's log or from the ledger.
struct Trace {
  struct Arrival {
    Duration at{};        // Since the trace's start.
    Duration duration{};  // How long it held its sandbox.
  };

  std::vector<Arrival> arrivals;  // In order of time. Those at one instant keep their order in the source.
  bool has_durations = false;
  std::optional<WallTime> start;  // If the source has dates.
};

}  // namespace sandfleet
