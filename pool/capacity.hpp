#pragma once

#include <algorithm>
#include <cstdint>

namespace sandfleet {

// An amount of a site's capacity, whether in total, free or needed.
struct Load {
  int sandboxes = 0;
  std::int64_t bytes = 0;

  Load& operator+=(Load other) { return *this = {sandboxes + other.sandboxes, bytes + other.bytes}; }
  Load& operator-=(Load other) { return *this = {sandboxes - other.sandboxes, bytes - other.bytes}; }
  [[nodiscard]] bool covers(Load need) const { return sandboxes >= need.sandboxes && bytes >= need.bytes; }
};

// Few runs come near their memory limit, so by default a lease is billed for the limit divided by this factor.
inline constexpr int kUsualOvercommit = 2;

// What a host offers to sandboxes, and how much of that a lease counts for.
struct HostCapacity {
  Load total{.sandboxes = 2048};
  double overcommit = kUsualOvercommit;
  // Whether work is admitted by its whole memory limit, so that `overcommit` only sets prices. False if the config
  // states `host.overcommit`.
  bool reserves_whole_limits = true;
  double cores = 0;  // Zero means that CPU is not managed.

  // The memory that a lease is billed for. It is never less than the unused sandbox counted for.
  [[nodiscard]] std::int64_t billed_bytes(std::int64_t memory_limit, std::int64_t warm_bytes) const {
    return std::max(warm_bytes, static_cast<std::int64_t>(static_cast<double>(memory_limit) / overcommit));
  }
};

}  // namespace sandfleet
