#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "pool/capacity.hpp"
#include "pool/sizing/target.hpp"

namespace sandfleet {

struct PoolView {
  int ready = 0;
  int starting = 0;
  int target = 0;
  int may_start = 0;
  std::int64_t warm_bytes = 0;   // What an unused sandbox counts for.
  std::int64_t lease_bytes = 0;  // What a leased one does.
  double idle_usd_per_second = 0;
  int warm_min = 0;  // These go before any pool's further ones, and the budget does not limit them.

  // The waiting that its nth unused sandbox saves. It may not rise with n.
  std::function<double(int nth)> worth_of = [](int nth) { return 1.0 / nth; };

  [[nodiscard]] int unused() const { return ready + starting; }
};

struct HostView {
  Load free;
  Load stopping;                                                         // Will be free soon.
  double idle_usd_per_second = std::numeric_limits<double>::infinity();  // The budget of all pools together.
  int may_start = std::numeric_limits<int>::max();                       // In all pools together.
};

struct Dispatch {
  struct PoolOrders {
    int start = 0;
    int evict = 0;
    int cancel = 0;               // Starts under way.
    std::optional<Target> share;  // If a refill could not give it all of its target.
  };
  std::vector<std::size_t> grants;  // Places in the queue, rising, that get a ready sandbox now.
  std::vector<PoolOrders> pools;
  bool lacks_room = false;  // For a waiting run.
  bool has_refilled = false;
};

enum class Upkeep : bool { waiters_only, also_refill };

// Decides who gets a sandbox, and which to start and to stop. `queue` holds each waiting run's pool, oldest first.
// Room on the host goes to waiting runs strictly in that order, and only what is left goes to keeping sandboxes warm:
// to those that save the most waiting for the room or the budget that they take.
[[nodiscard]] Dispatch plan_dispatch(std::vector<PoolView> pools, std::span<const std::size_t> queue, HostView host,
                                     Upkeep upkeep);

}  // namespace sandfleet
