#include "pool/dispatch.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

struct Situation {
  std::vector<PoolView> pools;
  std::vector<std::size_t> queue;
  SiteView host;

  [[nodiscard]] Dispatch plan(DispatchScope scope = DispatchScope::also_refill) const {
    return plan_dispatch(pools, queue, host, scope);
  }
};

Situation draw_situation() {
  Situation situation;
  situation.pools.resize(draw(1, 3));
  for (PoolView& pool : situation.pools) {
    pool = {.ready = draw(0, 4), .starting = draw(0, 2), .target = draw(0, 5), .may_start = draw(0, 6)};
    pool.warm_bytes = draw(1, 5);
    pool.lease_bytes = pool.warm_bytes + draw(0, 15);
  }
  situation.queue.resize(draw(0, 8));
  for (std::size_t& pool : situation.queue) pool = draw(0, static_cast<int>(situation.pools.size()) - 1);
  situation.host = {.free = {draw(0, 5), draw(0, 60)}, .stopping = {draw(0, 1), draw(0, 10)}};
  return situation;
}

RC_GTEST_PROP(PlanDispatch, StaysWithinTheHostAndEachPool, ()) {
  const Situation situation = draw_situation();
  const Dispatch plan = situation.plan();
  Load used;
  for (std::size_t index = 0; index < situation.pools.size(); ++index) {
    const PoolView& pool = situation.pools[index];
    const Dispatch::PoolOrders& orders = plan.pools[index];
    const auto granted =
        std::ranges::count(plan.grants, index, [&](std::size_t place) { return situation.queue.at(place); });
    RC_ASSERT(granted + orders.evict <= pool.ready);
    RC_ASSERT(orders.cancel <= pool.starting);
    RC_ASSERT(orders.start <= pool.may_start);
    used += {orders.start, (orders.start * pool.warm_bytes) + (granted * (pool.lease_bytes - pool.warm_bytes))};
  }
  RC_ASSERT(situation.host.free.covers(used));
}

RC_GTEST_PROP(PlanDispatch, ServesEachPoolsRunsInOrder, ()) {
  const Situation situation = draw_situation();
  const Dispatch plan = situation.plan();
  RC_ASSERT(std::ranges::is_sorted(plan.grants));
  for (const std::size_t granted : plan.grants) {
    for (std::size_t place = 0; place <= granted; ++place) {
      if (situation.queue[place] == situation.queue[granted]) RC_ASSERT(std::ranges::count(plan.grants, place) == 1);
    }
  }
}

RC_GTEST_PROP(PlanDispatch, TakesNothingFromARunForALaterOneOrForWarmth, ()) {
  Situation situation = draw_situation();
  const Dispatch whole = situation.plan();
  situation.queue.resize(draw(0, static_cast<int>(situation.queue.size())));
  const Dispatch alone = situation.plan(DispatchScope::waiters_only);

  std::vector<std::size_t> early_grants = whole.grants;
  std::erase_if(early_grants, [&](std::size_t place) { return place >= situation.queue.size(); });
  RC_ASSERT(early_grants == alone.grants);
  for (std::size_t pool = 0; pool < whole.pools.size(); ++pool) {
    RC_ASSERT(whole.pools[pool].start >= alone.pools[pool].start);
  }
}

RC_GTEST_PROP(PlanDispatch, DiscardsUnusedSandboxesUntilTheOldestRunFits, ()) {
  Situation situation = draw_situation();
  situation.pools.push_back({.may_start = 1, .warm_bytes = 1, .lease_bytes = draw(1, 60)});
  situation.queue.insert(situation.queue.begin(), situation.pools.size() - 1);
  const Load need{1, situation.pools.back().lease_bytes};
  situation.host.free.bytes = draw(0, static_cast<int>(need.bytes) - 1);
  const Dispatch plan = situation.plan();

  Load without_evicting = situation.host.free;
  without_evicting += situation.host.stopping;
  Load as_planned = without_evicting;
  Load evicting_all = without_evicting;
  for (std::size_t index = 0; index < situation.pools.size(); ++index) {
    const PoolView& pool = situation.pools[index];
    const int discarded = plan.pools[index].evict + plan.pools[index].cancel;
    const int unused = pool.ready + pool.starting;
    as_planned += {discarded, discarded * pool.warm_bytes};
    evicting_all += {unused, unused * pool.warm_bytes};
    RC_ASSERT(plan.pools[index].start == 0);
  }
  RC_ASSERT(plan.grants.empty());
  RC_ASSERT(as_planned.covers(need) == evicting_all.covers(need));
  const bool would_help = !without_evicting.covers(need) && evicting_all.covers(need);
  RC_ASSERT((as_planned.sandboxes > without_evicting.sandboxes) == would_help);
}

TEST(PlanDispatch, OrdersStartsAndEvictions) {
  constexpr SiteView kRoomy{.free = {9, 9}};
  const struct {
    const char* behaviour;
    Situation situation;
    std::vector<int> changes;  // For each pool, the sandboxes started less those discarded.
  } cases[] = {
      {"waiters add to the target", {{{.target = 2, .may_start = 9}}, {0, 0, 0}, kRoomy}, {5}},
      {"a start under way is not repeated", {{{.starting = 2, .target = 1, .may_start = 9}}, {0}, kRoomy}, {0}},
      {"a granted sandbox is replaced", {{{.ready = 2, .target = 2, .may_start = 9}}, {0}, kRoomy}, {1}},
      {"a surplus is trimmed", {{{.ready = 5, .target = 2}}, {0}, kRoomy}, {-2}},
      {"a pool that backs off holds up no other", {{{}, {.may_start = 9}}, {0, 1}, kRoomy}, {0, 1}},
      {"a small host is shared evenly",
       {{{.target = 9, .may_start = 9}, {.target = 9, .may_start = 9}}, {}, {.free = {4, 0}}},
       {2, 2}},
      {"the fullest pool gives way", {{{.ready = 1}, {.ready = 3}, {.may_start = 9}}, {2}, {}}, {0, -1, 0}},
  };
  for (const auto& [behaviour, situation, expected] : cases) {
    std::vector<int> changes;
    for (const auto& orders : situation.plan().pools) changes.push_back(orders.start - orders.evict - orders.cancel);
    EXPECT_EQ(changes, expected) << behaviour;
  }
}

TEST(PlanDispatch, CancelsAStartBeforeItEvictsASandbox) {
  const Situation situation{.pools = {{.ready = 2, .starting = 2, .target = 1}}};
  const Dispatch::PoolOrders orders = situation.plan().pools.at(0);
  EXPECT_EQ(orders.cancel, 2);
  EXPECT_EQ(orders.evict, 1);
}

}  // namespace
}  // namespace sandfleet::test
