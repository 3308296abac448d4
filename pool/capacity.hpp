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

struct HostCapacity {
  Load total{.sandboxes = 2048};
  double overcommit = 2;

  // Few runs come near their memory limit, so a lease counts at only a part of it.
  [[nodiscard]] std::int64_t lease_bytes(std::int64_t memory_limit, std::int64_t warm_bytes) const {
    return std::max(warm_bytes, static_cast<std::int64_t>(static_cast<double>(memory_limit) / overcommit));
  }
};

}  // namespace sandfleet
