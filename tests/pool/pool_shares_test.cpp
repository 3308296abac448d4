#include "pool/pool_shares.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

constexpr double kNoBudget = std::numeric_limits<double>::infinity();

PoolView pool_worth(double first, int target, std::int64_t bytes = 1) {
  return {.target = target,
          .may_start = 100,
          .warm_bytes = bytes,
          .lease_bytes = bytes,
          .idle_usd_per_second = static_cast<double>(bytes),
          .worth_of = [first](int nth) { return first / nth; }};
}

std::vector<int> sizes(const std::vector<PoolView>& pools, Load room, double budget = kNoBudget) {
  std::vector<int> given;
  for (const auto& share : share_among_pools(pools, room, budget))
    given.push_back(share ? share->size : pools[given.size()].target);
  return given;
}

TEST(ShareAmongPools, GivesRoomToWhatSavesTheMostWaiting) {
  EXPECT_EQ(sizes({pool_worth(1, 10), pool_worth(0.3, 10)}, {5, 1000}), (std::vector{4, 1}));
}

TEST(ShareAmongPools, WeighsASandboxByWhatIsScarce) {
  const std::vector pools{pool_worth(1, 10, 10), pool_worth(0.9, 10, 1)};
  EXPECT_EQ(sizes(pools, {1000, 20}), (std::vector{1, 10}));
  EXPECT_EQ(sizes(pools, {1000, 1000}, 20), (std::vector{1, 10}));
  EXPECT_EQ(sizes(pools, {4, 1000}), (std::vector{2, 2}));
}

TEST(ShareAmongPools, KeepsWarmMinBeyondTheBudget) {
  std::vector pools{pool_worth(1, 10), pool_worth(0, 3)};
  pools[1].warm_min = 3;
  EXPECT_EQ(sizes(pools, {100, 100}, 5), (std::vector{2, 3}));
  EXPECT_EQ(sizes(pools, {100, 100}, 0), (std::vector{0, 3}));
  EXPECT_EQ(share_among_pools(pools, {100, 100}, 5)[0].value_or(Target()).reason, TargetReason::idle_budget);
  EXPECT_EQ(share_among_pools(pools, {5, 100}, 50)[0].value_or(Target()).reason, TargetReason::host_full);
}

TEST(ShareAmongPools, MovesASandboxOnlyForAClearGain) {
  std::vector pools{pool_worth(1, 1), pool_worth(1.5, 1)};
  pools[0].ready = 1;
  EXPECT_EQ(sizes(pools, {1, 100}), (std::vector{1, 0}));
  pools[1] = pool_worth(3, 1);
  EXPECT_EQ(sizes(pools, {1, 100}), (std::vector{0, 1}));
}

TEST(ShareAmongPools, AWaitingRunEvictsTheSandboxThatIsWorthLeast) {
  std::vector pools{pool_worth(1, 5), pool_worth(0.01, 1), pool_worth(0, 0)};
  pools[0].ready = 5;
  pools[1].ready = 1;
  const Dispatch plan = plan_dispatch(pools, std::vector<std::size_t>{2}, {}, DispatchScope::also_refill);
  EXPECT_EQ(plan.pools[0].evict, 0);
  EXPECT_EQ(plan.pools[1].evict, 1);
}

RC_GTEST_PROP(ShareAmongPools, StaysWithinRoomAndBudgetAndIsSettledOnceCarriedOut, ()) {
  std::vector<PoolView> pools(draw(1, 4));
  for (PoolView& pool : pools) pool = pool_worth(draw(0, 10), draw(0, 8), draw(1, 5));
  const Load room{draw(0, 20), draw(0, 60)};
  const double budget = draw(0, 60);
  const std::vector<int> given = sizes(pools, room, budget);
  Load used;
  for (std::size_t index = 0; index < pools.size(); ++index) {
    RC_ASSERT(given[index] <= pools[index].target);
    used += {given[index], given[index] * pools[index].warm_bytes};
    pools[index].ready = given[index];
  }
  RC_ASSERT(room.covers(used));
  RC_ASSERT(static_cast<double>(used.bytes) <= budget);
  RC_ASSERT(sizes(pools, room, budget) == given);
}

}  // namespace
}  // namespace sandfleet::test
