// When plan_dispatch starts, keeps and stops bases.
#include <algorithm>

#include "pool/dispatch.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

// A host on which orders take effect at once, and every lease ends before the next dispatch.
struct HostWithBases {
  std::vector<PoolView> pools;
  Load capacity;

  [[nodiscard]] Load free() const {
    Load left = capacity;
    for (const PoolView& pool : pools)
      left -= {pool.ready, (pool.ready * pool.warm_bytes) + (pool.has_base() ? pool.base_bytes : 0)};
    return left;
  }

  // Returns whether anything was ordered.
  bool dispatch(std::vector<std::size_t>& queue) {
    const Dispatch plan = plan_dispatch(pools, queue, {.free = free()}, DispatchScope::also_refill);
    bool has_changed = !plan.grants.empty();
    for (auto place = plan.grants.rbegin(); place != plan.grants.rend(); ++place) {
      --pools[queue[*place]].ready;
      queue.erase(queue.begin() + static_cast<std::ptrdiff_t>(*place));
    }
    for (std::size_t index = 0; index < pools.size(); ++index) {
      const Dispatch::PoolOrders& orders = plan.pools[index];
      PoolView& pool = pools[index];
      pool.ready += orders.start - orders.evict;
      if (orders.start > 0) pool.base = BaseState::idle;
      if (orders.stop_base) pool.base = BaseState::absent;
      RC_ASSERT(pool.ready == 0 || pool.has_base());
      has_changed |= orders.start + orders.evict > 0 || orders.stop_base;
    }
    RC_ASSERT(free().covers({}));
    return has_changed;
  }
};

RC_GTEST_PROP(PlanDispatchWithBases, ServesEveryRunAndComesToRestWithinTheHost, ()) {
  HostWithBases host{.pools = std::vector<PoolView>(draw(1, 12)), .capacity = {draw(1, 20), draw(40, 120)}};
  for (PoolView& pool : host.pools) {
    pool = {.target = draw(0, 4), .may_start = 99, .warm_bytes = draw(1, 3), .lease_bytes = draw(3, 25)};
    pool.warm_min = draw(0, pool.target);
    pool.base = BaseState::absent;
    pool.base_bytes = draw(1, 15);
  }
  for (int burst = draw(1, 4); burst > 0; --burst) {
    std::vector<std::size_t> queue(draw(0, 10));
    for (std::size_t& pool : queue) pool = draw(0, static_cast<int>(host.pools.size()) - 1);
    int rounds = 0;
    while (host.dispatch(queue)) RC_ASSERT(++rounds < 60);
    RC_ASSERT(queue.empty());
  }
}

PoolView pool_with_base(BaseState base, int ready, int target) {
  return {.ready = ready,
          .target = target,
          .may_start = 9,
          .warm_bytes = 1,
          .lease_bytes = 10,
          .warm_min = target,
          .base = base,
          .base_bytes = 5};
}

TEST(PlanDispatchWithBases, StartsAndStopsThem) {
  using enum BaseState;
  const PoolView wanted = pool_with_base(absent, 0, 0);
  const struct {
    const char* behaviour;
    std::vector<PoolView> pools;
    std::vector<std::size_t> queue;
    std::int64_t free_bytes;
    std::vector<std::string> orders;
  } cases[] = {
      {"a run needs room for its base too", {wanted}, {0}, 14, {""}},
      {"two runs need it once", {wanted}, {0, 0}, 25, {"start start "}},
      {"an idle base gives way to a run", {wanted, pool_with_base(idle, 1, 1)}, {0}, 9, {"", "evict stop "}},
      {"it stays if its sandbox is enough", {wanted, pool_with_base(idle, 1, 1)}, {0}, 14, {"", "evict "}},
      {"one with a lease stays", {wanted, pool_with_base(in_use, 1, 1)}, {0}, 9, {"", ""}},
      {"a run's own base stays", {pool_with_base(idle, 1, 1)}, {0}, 5, {""}},
      {"a running base is not swapped for an equal",
       {pool_with_base(idle, 1, 1), pool_with_base(absent, 0, 1)},
       {},
       3,
       {"", ""}},
      {"a resting base is not started for warmth", {pool_with_base(resting, 0, 1)}, {}, 99, {""}},
      {"it is started for a run", {pool_with_base(resting, 0, 0)}, {0}, 99, {"start "}},
  };
  for (const auto& [behaviour, pools, queue, free_bytes, expected] : cases) {
    std::vector<std::string> all;
    for (const auto& orders :
         plan_dispatch(pools, queue, {.free = {9, free_bytes}}, DispatchScope::also_refill).pools) {
      std::string& words = all.emplace_back();
      for (int count = 0; count < orders.start; ++count) words += "start ";
      for (int count = 0; count < orders.evict; ++count) words += "evict ";
      if (orders.stop_base) words += "stop ";
    }
    EXPECT_EQ(all, expected) << behaviour;
  }
}

TEST(PlanDispatchWithBases, StopsNoneForARunThatLacksOnlyASlot) {
  const std::vector pools{pool_with_base(BaseState::absent, 0, 0), pool_with_base(BaseState::idle, 0, 0),
                          pool_with_base(BaseState::idle, 1, 1)};
  const Dispatch plan =
      plan_dispatch(pools, std::vector<std::size_t>{0}, {.free = {0, 99}}, DispatchScope::also_refill);
  EXPECT_EQ(plan.pools[2].evict, 1);
  EXPECT_EQ(std::ranges::count(plan.pools, true, &Dispatch::PoolOrders::stop_base), 0);
}

TEST(PlanDispatchWithBases, TriesOnlyThoseThatFit) {
  std::vector<PoolView> pools(3, pool_with_base(BaseState::absent, 0, 0));
  for (PoolView& pool : pools) pool.wants_trial = true;
  const Dispatch plan = plan_dispatch(pools, {}, {.free = {9, 12}}, DispatchScope::also_refill);
  EXPECT_EQ(std::ranges::count(plan.pools, true, &Dispatch::PoolOrders::try_base), 2);
}

TEST(PlanDispatchWithBases, LetsTheZygotesOfAFailingPoolShareOneAttempt) {
  std::vector<PoolView> pools(2, pool_with_base(BaseState::idle, 0, 0));
  pools[0].may_start = 1;
  pools[1].backs_off_with = 0;
  const Dispatch plan =
      plan_dispatch(pools, std::vector<std::size_t>{1, 0}, {.free = {9, 99}}, DispatchScope::also_refill);
  EXPECT_EQ(plan.pools[0].start, 0);
  EXPECT_EQ(plan.pools[1].start, 1);
}

}  // namespace
}  // namespace sandfleet::test
