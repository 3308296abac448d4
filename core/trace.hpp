#pragma once

#include <optional>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

// Demand for sandboxes, from a user's log or from the ledger.
struct Trace {
  // The sandbox that a run needs. A figure is 0 if the source does not give it. Floats keep a long trace small.
  struct Size {
    float vcpus = 0;
    float memory_gib = 0;

    bool operator==(const Size&) const = default;
  };

  struct Arrival {
    Duration at{};        // Since the trace's start.
    Duration duration{};  // How long it held its sandbox.
    Size size{};
  };

  std::vector<Arrival> arrivals;  // In order of time. Those at one instant keep their order in the source.
  bool has_durations = false;
  std::optional<WallTime> start;  // If the source has dates.

  // The time that the trace covers from its start, if the source shows it, as a table of counts for each hour does.
  std::optional<Duration> span;
};

}  // namespace sandfleet
