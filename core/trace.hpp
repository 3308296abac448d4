#pragma once

#include <optional>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

// A recorded demand for sandboxes, read from a user's log or from the ledger.
struct Trace {
  // The sandbox that a run needs. A figure is 0 if the source does not give it. Floats keep a long trace small.
  struct Size {
    float vcpus = 0;
    float memory_gib = 0;

    bool operator==(const Size&) const = default;
  };

  struct Arrival {
    Duration at{};        // Since the trace's start.
    Duration duration{};  // How long the run held its sandbox.
    Size size{};
  };

  std::vector<Arrival> arrivals;  // In order of time. Simultaneous arrivals keep the source's order.
  bool has_durations = false;
  std::optional<WallTime> start;  // Set if the source has dates.

  // The length of time that the trace covers, if the source states it. A table of hourly counts does, for example.
  std::optional<Duration> span;
};

}  // namespace sandfleet
