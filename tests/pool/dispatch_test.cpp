#include "pool/dispatch.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

struct Scenario {
  std::vector<PoolView> pools;
  std::vector<std::size_t> queue;
  SiteView host;

  [[nodiscard]] Dispatch plan(DispatchScope scope = DispatchScope::also_refill) const {
    return plan_dispatch(pools, queue, host, scope);
  }
};

Scenario draw_scenario() {
  Scenario scenario;
  scenario.pools.resize(draw(1, 3));
  for (PoolView& pool : scenario.pools) {
    pool = {.ready = draw(0, 4), .starting = draw(0, 2), .target = draw(0, 5), .may_start = draw(0, 6)};
    pool.warm_bytes = draw(1, 5);
    pool.lease_bytes = pool.warm_bytes + draw(0, 15);
  }
  scenario.queue.resize(draw(0, 8));
  for (std::size_t& pool : scenario.queue) pool = draw(0, static_cast<int>(scenario.pools.size()) - 1);
  scenario.host = {.free = {draw(0, 5), draw(0, 60)}, .stopping = {draw(0, 1), draw(0, 10)}};
  return scenario;
}

RC_GTEST_PROP(PlanDispatch, StaysWithinTheHostAndEachPool, ()) {
  const Scenario scenario = draw_scenario();
  const Dispatch plan = scenario.plan();
  Load used;
  for (std::size_t index = 0; index < scenario.pools.size(); ++index) {
    const PoolView& pool = scenario.pools[index];
    const Dispatch::PoolOrders& orders = plan.pools[index];
    const auto granted =
        std::ranges::count(plan.grants, index, [&](std::size_t place) { return scenario.queue.at(place); });
    RC_ASSERT(granted + orders.evict <= pool.ready);
    RC_ASSERT(orders.cancel <= pool.starting);
    RC_ASSERT(orders.start <= pool.may_start);
    used += {orders.start, (orders.start * pool.warm_bytes) + (granted * (pool.lease_bytes - pool.warm_bytes))};
  }
  RC_ASSERT(scenario.host.free.covers(used));
}

RC_GTEST_PROP(PlanDispatch, ServesEachPoolsRunsInOrder, ()) {
  const Scenario scenario = draw_scenario();
  const Dispatch plan = scenario.plan();
  RC_ASSERT(std::ranges::is_sorted(plan.grants));
  for (const std::size_t granted : plan.grants) {
    for (std::size_t place = 0; place <= granted; ++place) {
      if (scenario.queue[place] == scenario.queue[granted]) RC_ASSERT(std::ranges::count(plan.grants, place) == 1);
    }
  }
}

RC_GTEST_PROP(PlanDispatch, TakesNothingFromARunForALaterOneOrForWarmth, ()) {
  Scenario scenario = draw_scenario();
  const Dispatch whole = scenario.plan();
  scenario.queue.resize(draw(0, static_cast<int>(scenario.queue.size())));
  const Dispatch alone = scenario.plan(DispatchScope::waiters_only);

  std::vector<std::size_t> early_grants = whole.grants;
  std::erase_if(early_grants, [&](std::size_t place) { return place >= scenario.queue.size(); });
  RC_ASSERT(early_grants == alone.grants);
  for (std::size_t pool = 0; pool < whole.pools.size(); ++pool) {
    RC_ASSERT(whole.pools[pool].start >= alone.pools[pool].start);
  }
}

RC_GTEST_PROP(PlanDispatch, DiscardsUnusedSandboxesUntilTheOldestRunFits, ()) {
  Scenario scenario = draw_scenario();
  scenario.pools.push_back({.may_start = 1, .warm_bytes = 1, .lease_bytes = draw(1, 60)});
  scenario.queue.insert(scenario.queue.begin(), scenario.pools.size() - 1);
  const Load need{1, scenario.pools.back().lease_bytes};
  scenario.host.free.bytes = draw(0, static_cast<int>(need.bytes) - 1);
  const Dispatch plan = scenario.plan();

  Load without_evicting = scenario.host.free;
  without_evicting += scenario.host.stopping;
  Load as_planned = without_evicting;
  Load evicting_all = without_evicting;
  for (std::size_t index = 0; index < scenario.pools.size(); ++index) {
    const PoolView& pool = scenario.pools[index];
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
    Scenario scenario;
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
  for (const auto& [behaviour, scenario, expected] : cases) {
    std::vector<int> changes;
    for (const auto& orders : scenario.plan().pools) changes.push_back(orders.start - orders.evict - orders.cancel);
    EXPECT_EQ(changes, expected) << behaviour;
  }
}

TEST(PlanDispatch, CancelsAStartBeforeItEvictsASandbox) {
  const Scenario scenario{.pools = {{.ready = 2, .starting = 2, .target = 1}}};
  const Dispatch::PoolOrders orders = scenario.plan().pools.at(0);
  EXPECT_EQ(orders.cancel, 2);
  EXPECT_EQ(orders.evict, 1);
}

}  // namespace
}  // namespace sandfleet::test
