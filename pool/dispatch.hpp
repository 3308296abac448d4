// A dispatch decides, for the pools of one site, which waiting runs get a sandbox, and which sandboxes to start or
// stop. The scheduler describes the present state in views, and carries out the orders that come back.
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
  in_use,   // A lease depends on the base, so it cannot be stopped. Also the state of a pool that needs no base.
  idle,     // Running, and can be stopped once the pool has no unused sandbox.
  absent,   // Not running, and must be started before any sandbox.
  resting,  // Not running, and to be started only for a waiting run, because bases were lately stopped to make room.
};

// A pool as one dispatch sees it. A pool with several zygotes has one view for each.
struct PoolView {
  int ready = 0;
  int starting = 0;
  int target = 0;
  int may_start = 0;             // How many more starts the pool's backoff allows now.
  std::int64_t warm_bytes = 0;   // The memory that an unused sandbox counts for.
  std::int64_t lease_bytes = 0;  // The memory that a leased sandbox counts for.
  double idle_usd_per_second = 0;
  // This many sandboxes are kept before any pool gets more than its own minimum, even beyond the idle budget.
  int warm_min = 0;

  // How much waiting the pool's nth unused sandbox saves. The value must not rise with n.
  std::function<double(int nth)> worth_of = [](int nth) { return 1.0 / nth; };

  BaseState base = BaseState::in_use;
  std::int64_t base_bytes = 0;  // The memory that the base takes while it runs.
  bool wants_trial = false;  // Start the base even if no sandbox is wanted, to find out whether the template can run.

  // The index of the view whose `may_start` this view draws on, if not its own. The views of one pool share a backoff.
  std::optional<std::size_t> backs_off_with;

  [[nodiscard]] int unused() const { return ready + starting; }
  [[nodiscard]] bool has_base() const { return base == BaseState::in_use || base == BaseState::idle; }

  // The capacity needed to keep `count` unused sandboxes. That includes the base, unless a lease keeps it running
  // anyway.
  [[nodiscard]] Load load_of_keeping(int count) const {
    return {count, (count * warm_bytes) + (count > 0 && base != BaseState::in_use ? base_bytes : 0)};
  }
};

// The site's capacity and limits, as one dispatch sees them.
struct SiteView {
  Load free;
  Load stopping;  // Held by sandboxes that are stopping, and so free soon.
  double idle_usd_per_second = std::numeric_limits<double>::infinity();  // The idle budget of all pools together.
  int may_start = std::numeric_limits<int>::max();                       // Starts allowed now, in all pools.
  // The most memory that one lease can get while the long-lived sandboxes keep what they hold.
  std::int64_t most_lease_bytes = std::numeric_limits<std::int64_t>::max();
};

// What a dispatch has decided.
struct Dispatch {
  struct PoolOrders {
    int start = 0;
    int evict = 0;   // Ready sandboxes to stop.
    int cancel = 0;  // Starts under way to cancel.
    // The reduced target, if the capacity or the idle budget does not allow the whole one.
    std::optional<Target> share;
    bool try_base = false;
    bool stop_base = false;
  };
  std::vector<std::size_t> grants;  // The positions in the queue, ascending, that get a ready sandbox now.
  std::vector<PoolOrders> pools;    // One entry for each PoolView.
  bool lacks_room = false;          // Some waiting run does not fit on the site now.
  std::int64_t awaited_bytes = 0;   // What the largest run needs that waits for long-lived sandboxes.
  bool has_refilled = false;        // The dispatch went on to trim and refill the pools.
};

enum class DispatchScope : bool { waiters_only, also_refill };

// `queue` holds the index of each waiting run's pool, oldest run first.
//
// Room on the site goes to waiting runs strictly in that order. Only what is left keeps sandboxes warm, and it goes to
// the sandboxes that save the most waiting for the room or the budget that they take. Unused sandboxes and idle bases
// are stopped when a waiting run needs their room. A run that would have to wait for long-lived sandboxes to free
// memory does not hold up the runs behind it.
[[nodiscard]] Dispatch plan_dispatch(std::vector<PoolView> pools, std::span<const std::size_t> queue, SiteView host,
                                     DispatchScope scope);

}  // namespace sandfleet
