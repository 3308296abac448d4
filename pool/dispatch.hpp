#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "pool/capacity.hpp"

namespace sandfleet {

struct PoolView {
  int ready = 0;
  int starting = 0;
  int target = 0;
  int may_start = 0;
  std::int64_t warm_bytes = 0;   // What an unused sandbox counts for.
  std::int64_t lease_bytes = 0;  // What a leased one does.
};

struct HostView {
  Load free;
  Load stopping;  // Will be free soon.
};

struct Dispatch {
  struct PoolOrders {
    int start = 0;
    int evict = 0;
    int cancel = 0;  // Starts under way.
  };
  std::vector<std::size_t> grants;  // Places in the queue, rising, that get a ready sandbox now.
  std::vector<PoolOrders> pools;
};

enum class Upkeep : bool { waiters_only, also_refill };

// Decides who gets a sandbox, and which to start and to stop. `queue` holds each waiting run's pool, oldest first.
// Room on the host goes to waiting runs strictly in that order, and only what is left goes to keeping sandboxes warm.
[[nodiscard]] Dispatch plan_dispatch(std::vector<PoolView> pools, std::span<const std::size_t> queue, HostView host,
                                     Upkeep upkeep);

}  // namespace sandfleet
