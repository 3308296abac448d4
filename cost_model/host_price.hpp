#pragma once

#include <cstdint>

namespace sandfleet {

// A host's price, spread over the memory that it offers to sandboxes.
struct HostPrice {
  double usd_per_hour = 0;
  std::int64_t capacity_bytes = 1;

  // The rate of a sandbox that counts for `bytes` of the capacity.
  [[nodiscard]] double usd_per_second(std::int64_t bytes) const;
};

// For an operator who has not given one.
[[nodiscard]] double assumed_host_usd_per_hour(std::int64_t machine_bytes);

}  // namespace sandfleet
