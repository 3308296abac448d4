#include "pool/zygote_shares.hpp"

#include <algorithm>

#include "pool/tenant_demand.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

std::vector<ZygoteView> draw_zygotes() {
  std::vector<ZygoteView> zygotes(draw(1, 40));
  for (ZygoteView& zygote : zygotes) {
    const bool is_owned = draw(0, 3) > 0;
    zygote = {is_owned, is_owned ? draw(0, 50) / 4.0 : 0, draw(0, is_owned ? 4 : 1), draw(0, 1) == 1};
  }
  return zygotes;
}

ZygoteGoal draw_zygote_goal() {
  const int target = draw(0, 20);
  return {target, target + draw(0, 20), draw(0, 1) * draw(0, 200) / 4.0};
}

RC_GTEST_PROP(ShareAmongZygotes, GivesOutTheTargetAndStaysWithinItsBounds, ()) {
  const std::vector<ZygoteView> zygotes = draw_zygotes();
  const ZygoteGoal goal = draw_zygote_goal();
  const std::vector<ZygoteShare> shares = share_among_zygotes(zygotes, goal);
  int total = 0;
  int kept_by_owners = 0;
  for (std::size_t index = 0; index < shares.size(); ++index) {
    total += shares[index].target;
    kept_by_owners += int{index < zygotes.size() && zygotes[index].is_owned && shares[index].is_kept};
    RC_ASSERT(shares[index].is_kept || shares[index].target == 0);
  }
  RC_ASSERT(total >= goal.target);
  RC_ASSERT(total <= (goal.target == 0 ? 0 : std::min(goal.warm_max, goal.target + kMostKeptZygotes)));
  RC_ASSERT(kept_by_owners <= kMostKeptZygotes);
}

// A sandbox that was added on top of the target may then win a place within the target, so settling can take a few
// rounds.
RC_GTEST_PROP(ShareAmongZygotes, ComesToRestWhileDemandStaysTheSame, ()) {
  std::vector<ZygoteView> zygotes = draw_zygotes();
  const ZygoteGoal goal = draw_zygote_goal();
  std::vector<ZygoteShare> shares;
  for (int round = 0; shares != share_among_zygotes(zygotes, goal); ++round) {
    RC_ASSERT(round < 5);
    shares = share_among_zygotes(zygotes, goal);
    zygotes.resize(shares.size());
    for (std::size_t index = 0; index < shares.size(); ++index) {
      zygotes[index].unused = shares[index].target;
      zygotes[index].is_kept = shares[index].is_kept;
    }
  }
}

RC_GTEST_PROP(ShareAmongZygotes, StaysWithinWarmMaxWhateverIsHinted, ()) {
  std::vector<ZygoteView> zygotes = draw_zygotes();
  for (ZygoteView& zygote : zygotes) zygote.hinted = zygote.is_owned ? draw(0, 1) * draw(0, 50) : 0;
  const ZygoteGoal goal = draw_zygote_goal();
  int total = 0;
  for (const ZygoteShare& share : share_among_zygotes(zygotes, goal)) total += share.target;
  RC_ASSERT(total <= goal.warm_max);
}

TEST(ShareAmongZygotes, FollowsDemand) {
  const struct {
    const char* behaviour;
    std::vector<ZygoteView> zygotes;
    ZygoteGoal goal;
    std::vector<int> targets;
  } cases[] = {
      {"the first zygote has it all before any run", {{}}, {8, 64}, {8}},
      {"a single tenant has it all", {{true, 5}}, {8, 64}, {8}},
      {"two equal tenants halve it", {{true, 5}, {true, 5}}, {8, 64}, {4, 4}},
      {"one test run takes nothing from a busy tenant", {{true, 1, 7, true}, {true, 50}}, {8, 64, 1}, {1, 8, 1}},
      {"nothing is added beyond warm_max", {{true, 1}, {true, 50}}, {8, 8, 1}, {0, 8}},
      {"each spare has one sandbox", {{true, 1}, {.unused = 1}}, {3, 3, 90}, {0, 1, 1, 1}},
      {"a forgotten tenant loses its zygote", {{true, 0, 1, true}, {true, 5}}, {2, 64}, {0, 2}},
      {"a hint is met from its tenant's zygote", {{true, 5}, {true, 0, 0, false, 6}}, {8, 64}, {8, 6}},
      {"a huge hint leaves others a sandbox", {{true, 5}, {true, 0, 0, false, 500}}, {64, 64}, {1, 63}},
      {"a silent pool keeps no sandbox", {{true, 5}, {true, 5}}, {0, 64, 5}, {0, 0}},
  };
  for (const auto& [behaviour, zygotes, goal, expected] : cases) {
    std::vector<int> targets;
    for (const ZygoteShare& share : share_among_zygotes(zygotes, goal)) targets.push_back(share.target);
    EXPECT_EQ(targets, expected) << behaviour;
  }
}

TEST(ShareAmongZygotes, GivesABusyTenantTheZygoteOfTheLeastBusy) {
  std::vector<ZygoteView> zygotes(kMostKeptZygotes, {.is_owned = true, .demand = 4, .is_kept = true});
  zygotes[3].demand = 3;
  zygotes.push_back({.is_owned = true, .demand = 5});
  EXPECT_FALSE(share_among_zygotes(zygotes, {8, 64}).back().is_kept);
  zygotes.back().demand = 7;
  const std::vector<ZygoteShare> shares = share_among_zygotes(zygotes, {8, 64});
  EXPECT_TRUE(shares.back().is_kept);
  EXPECT_FALSE(shares[3].is_kept);
}

TEST(TenantDemand, ExpectsNewcomersOnlyOnceASecondTenantHasCome) {
  TenantDemand demand;
  for (int lease = 0; lease < 1000; ++lease) demand.note_lease(1, /*had_zygote=*/lease > 0, {});
  EXPECT_EQ(demand.of_newcomers(), 0);
  demand.note_lease(2, /*had_zygote=*/false, {});
  EXPECT_EQ(demand.of_newcomers(), 1);
}

TEST(TenantDemand, ForgetsATenantThroughOthersLeasesAndNotThroughSilence) {
  TenantDemand demand;
  Instant now;
  demand.note_lease(1, /*had_zygote=*/false, now);
  demand.note_lease(2, /*had_zygote=*/false, now += std::chrono::hours(1000));
  EXPECT_GT(demand.of(1), 0.9);
  for (int lease = 0; lease < 400; ++lease) demand.note_lease(2, /*had_zygote=*/true, now += std::chrono::seconds(1));
  EXPECT_EQ(demand.of(1), 0);
  EXPECT_EQ(demand.of_newcomers(), 0);
}

TEST(TenantDemand, RemembersABoundedNumberOfTenants) {
  TenantDemand demand;
  for (TenantId tenant = 1; tenant <= 20'000; ++tenant) demand.note_lease(tenant, /*had_zygote=*/false, {});
  EXPECT_LT(demand.remembered(), 2000);
}

}  // namespace
}  // namespace sandfleet::test
