#pragma once

#include <deque>
#include <vector>

#include "scheduler/pools/starter.hpp"

namespace sandfleet {

// Keeps pools that nobody uses out of the scheduler's way, so that thousands of templates cost nothing. The
// PoolRegistry owns it.
//
// A pool is either active or dormant. A dormant pool has no sandbox, base or waiter, and is not among its site's
// `active_pools`, which are all that a dispatch looks at. Only on-demand pools and removed pools become dormant.
//
// A Sizer is large, so only the busiest few dormant pools keep theirs. Those sizers go on deciding once a second, and
// wake their pools for the runs that they foresee.
class Dormancy {
 public:
  // A pool becomes dormant, and its bases end, once it has had no use and no target for this long.
  static constexpr Duration kDelay = std::chrono::seconds(30);
  // A barely used pool lingers after its runs, in case more come. Beyond this many, the oldest are not waited for.
  static constexpr std::size_t kMostLingering = 64;
  static constexpr std::size_t kMostKeptSizers = 32;

  Dormancy(std::deque<SiteState>& sites, Starter& starter) : sites_(sites), starter_(starter) {}

  // Makes the pool active if it is dormant. Call it before the pool gets a waiter, a hint or a lease, and before each
  // review for as long as it has waiters. Never call it during a dispatch.
  void wake(Pool& pool, WallTime now);

  // Makes unused pools dormant, and wakes those that expect runs. Call it once a second, and never during a dispatch.
  void review(WallTime now);

  // For an empty pool that is about to be deleted. Never call it during a dispatch.
  void forget(Pool& pool);

 private:
  void wake_for_foreseen_runs(WallTime now);
  void limit_lingering(WallTime now);
  void make_dormant(Pool& pool);

  std::deque<SiteState>& sites_;
  Starter& starter_;
  std::vector<Pool*> with_sizer_;  // The dormant pools that have kept their sizer.
};

}  // namespace sandfleet
