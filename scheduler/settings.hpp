#pragma once

#include <cstdint>
#include <optional>

#include "core/bytes.hpp"
#include "core/time.hpp"
#include "pool/capacity.hpp"

namespace sandfleet {

struct HostSettings {
  HostCapacity capacity;
  double usd_per_hour = 0;
};

struct QueueLimits {
  int length = 1024;
  std::int64_t bytes = 256 * kMiB;
  Duration wait = std::chrono::seconds(30);
};

struct SchedulerSettings {
  HostSettings host;
  QueueLimits queue;
  std::optional<double> idle_usd_per_second;  // The budget of all pools together.
};

}  // namespace sandfleet
