#pragma once

#include <algorithm>
#include <cstdint>

namespace sandfleet {

// An amount of a host.
struct Load {
  int sandboxes = 0;
  std::int64_t bytes = 0;

  Load& operator+=(Load other) { return *this = {sandboxes + other.sandboxes, bytes + other.bytes}; }
  Load& operator-=(Load other) { return *this = {sandboxes - other.sandboxes, bytes - other.bytes}; }
  [[nodiscard]] bool covers(Load need) const { return sandboxes >= need.sandboxes && bytes >= need.bytes; }
};

// Few runs come near their memory limit, so a lease pays for only the limit divided by this.
inline constexpr int kUsualOvercommit = 2;

struct HostCapacity {
  Load total{.sandboxes = 2048};
  double overcommit = kUsualOvercommit;
  // Unless the config states `overcommit`, that only sets prices, and work is admitted by its whole memory limit.
  bool reserves_whole_limits = true;
  double cores = 0;  // With none, CPU is not managed.

  [[nodiscard]] std::int64_t billed_bytes(std::int64_t memory_limit, std::int64_t warm_bytes) const {
    return std::max(warm_bytes, static_cast<std::int64_t>(static_cast<double>(memory_limit) / overcommit));
  }
};

}  // namespace sandfleet
