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

// The state of the base that builds a pool's sandboxes. A running base takes memory of its own.
enum class BaseState : std::uint8_t {
  in_use,   // A lease depends on it, so it cannot be stopped. Also the state of a pool that needs no base.
  idle,     // It can be stopped, once the pool has no unused sandbox.
  absent,   // It must be started before any sandbox.
  resting,  // Absent, and to be started only for a waiting run. Bases have had to give way a moment ago.
};

// A pool as one dispatch sees it. A pool with several zygotes has one view for each.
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

  BaseState base = BaseState::in_use;
  std::int64_t base_bytes = 0;  // What its base takes, or would take.
  bool wants_trial = false;     // Its base should start even for no sandbox, to show whether the template can run.

  // The view whose `may_start` this one draws on, if not its own. The views of one pool back off together.
  std::optional<std::size_t> backs_off_with;

  [[nodiscard]] int unused() const { return ready + starting; }
  [[nodiscard]] bool has_base() const { return base == BaseState::in_use || base == BaseState::idle; }

  // What it would take of the host beyond what it must take anyway, with that many unused sandboxes.
  [[nodiscard]] Load load_of_keeping(int count) const {
    return {count, (count * warm_bytes) + (count > 0 && base != BaseState::in_use ? base_bytes : 0)};
  }
};

struct SiteView {
  Load free;
  Load stopping;                                                         // Will be free soon.
  double idle_usd_per_second = std::numeric_limits<double>::infinity();  // The budget of all pools together.
  int may_start = std::numeric_limits<int>::max();                       // In all pools together.
  // The most that one lease can have while the long-lived sandboxes keep what they hold.
  std::int64_t most_lease_bytes = std::numeric_limits<std::int64_t>::max();
  std::int64_t bytes_only_for_leases = 0;  // The part of `free` that unused sandboxes may not take.
};

struct Dispatch {
  struct PoolOrders {
    int start = 0;
    int evict = 0;
    int cancel = 0;               // Starts under way.
    std::optional<Target> share;  // If a refill could not give it all of its target.
    bool try_base = false;
    bool stop_base = false;
  };
  std::vector<std::size_t> grants;  // Places in the queue, rising, that get a ready sandbox now.
  std::vector<PoolOrders> pools;
  bool lacks_room = false;  // For a waiting run.
  bool has_refilled = false;
};

enum class DispatchScope : bool { waiters_only, also_refill };

// Decides who gets a sandbox, and which to start and to stop. `queue` holds each waiting run's pool, oldest first.
// Room on the host goes to waiting runs strictly in that order, and only what is left goes to keeping sandboxes warm:
// to those that save the most waiting for the room or the budget that they take. An idle base gives way as an unused
// sandbox does. A run that would have to wait for long-lived sandboxes holds up no other.
[[nodiscard]] Dispatch plan_dispatch(std::vector<PoolView> pools, std::span<const std::size_t> queue, SiteView host,
                                     DispatchScope scope);

}  // namespace sandfleet
