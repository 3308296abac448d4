#include "pool/memory_plan.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "pool/cpu_share.hpp"
#include "tests/support/property.hpp"

namespace sandfleet {
namespace {

using MemoryState = MemoryClaim::State;

// A claim with a limit of 160, and so a margin of 10.
MemoryClaim claim_holding(std::int64_t held, MemoryState state, std::string_view tenant = "a") {
  return {.tenant = tenant, .limit_bytes = 160, .held_bytes = held, .state = state};
}

MemoryClaim calling(std::int64_t held, std::string_view tenant = "a") {
  MemoryClaim claim = claim_holding(held, MemoryState::watched, tenant);
  claim.has_waiting_call = true;
  return claim;
}

MemoryClaim steady_holding(std::int64_t held) {
  MemoryClaim claim = claim_holding(held, MemoryState::watched);
  claim.is_steady = true;
  return claim;
}

MemoryClaim whole_and(bool MemoryClaim::* quality) {
  MemoryClaim claim = claim_holding(0, MemoryState::whole);
  claim.*quality = true;
  return claim;
}

TEST(MemoryPlan, GivesRoomToThoseThatWaitAndTakesItFromThoseThatDoNotNeedIt) {
  using enum MemoryOrder;
  const MemoryClaim idle = whole_and(&MemoryClaim::is_idle);
  const MemoryClaim steady = whole_and(&MemoryClaim::is_steady);
  const MemoryClaim growing = claim_holding(0, MemoryState::whole);
  const MemoryClaim full = claim_holding(140, MemoryState::watched);
  const MemoryClaim stalled = claim_holding(20, MemoryState::stalled, "b");
  const struct {
    const char* behaviour;
    std::vector<MemoryClaim> claims;
    std::vector<MemoryOrder> expected;
    bool do_runs_wait = false;
  } cases[] = {
      {"limits that fit are left alone", {idle, idle}, {none, none}},
      {"a waiting run takes room from the idle", {idle, growing}, {shrink, none}, true},
      {"a call gets its whole limit", {growing, calling(0)}, {none, reserve_whole}},
      {"an idle one gives way before a steady one", {steady, idle, calling(0)}, {none, shrink, none}},
      {"a steady one gives way to a call", {steady, growing, calling(0)}, {shrink, none, none}},
      {"calls that are growing are waited for", {growing, growing, calling(0)}, {none, none, none}},
      {"a stalled one goes before a call", {growing, calling(0), stalled}, {none, none, reserve_whole}},
      {"a tenant that has filled the share waits", {full, full, calling(0)}, {none, none, none}},
      {"another tenant's call starts", {full, full, calling(0, "b")}, {none, none, start_watched}},
      {"and grows into what is left", {full, full, stalled}, {none, none, extend_margin}},
      {"growth in the background leaves room for a tenant that holds less",
       {steady_holding(140), claim_holding(80, MemoryState::stalled), claim_holding(0, MemoryState::watched, "b")},
       {none, none, none}},
      {"so do calls that start together",
       {calling(0), calling(0), calling(0, "b")},
       {reserve_whole, none, reserve_whole}},
      {"the room that is left goes to one of a tenant's sandboxes at a time",
       {claim_holding(80, MemoryState::stalled), claim_holding(90, MemoryState::stalled),
        claim_holding(0, MemoryState::watched, "b")},
       {none, extend_margin, none}},
      {"and leaves no more room for others than its own limit",
       {steady_holding(80),
        claim_holding(20, MemoryState::stalled),
        {.tenant = "b", .limit_bytes = 320, .state = MemoryState::watched}},
       {none, extend_margin, none}},
      {"growth never takes the room that another needs to finish",
       {full, full, claim_holding(85, MemoryState::stalled, "b")},
       {none, none, none}},
  };
  for (const auto& [behaviour, claims, expected, do_runs_wait] : cases) {
    EXPECT_EQ(plan_memory(claims, {.share_bytes = 400, .host_bytes = 600, .do_runs_wait = do_runs_wait}), expected)
        << behaviour;
  }
}

MemoryClaim unused_holding(std::int64_t held) {
  MemoryClaim claim = steady_holding(held);
  claim.may_checkpoint = true;
  return claim;
}

MemoryClaim waking(std::int64_t held) {
  MemoryClaim claim = claim_holding(held, MemoryState::checkpointed);
  claim.has_waiting_call = true;
  return claim;
}

TEST(MemoryPlan, CheckpointsIdleSandboxesOnlyAsFarAsThatMakesRoom) {
  using enum MemoryOrder;
  const MemoryClaim unused = unused_holding(90);
  const MemoryClaim server = steady_holding(90);
  MemoryClaim leaving = server;
  leaving.is_checkpointing = true;
  const struct {
    const char* behaviour;
    std::vector<MemoryClaim> claims;
    std::vector<MemoryOrder> expected;
    std::int64_t run_bytes = 0;
  } cases[] = {
      {"none while a call would fit", {unused, unused}, {none, none}},
      {"the longest unused, to keep room for one call", {unused, unused, unused}, {checkpoint, none, none}},
      {"a checkpoint under way counts", {leaving, unused, unused}, {none, none, none}},
      {"none if that could not make the room", {server, server, server, unused_holding(10)}, {none, none, none, none}},
      {"but a stalled sandbox gets all that there is",
       {server, server, server, unused_holding(10), claim_holding(75, MemoryState::stalled)},
       {none, none, none, checkpoint, none}},
      {"for a run that is too large for the rest", {unused, unused}, {checkpoint, none}, 450},
      {"a wake gets the whole limit if that fits", {unused, waking(90)}, {none, reserve_whole}},
      {"and waits for the room of a call", {unused, unused, unused, waking(50)}, {checkpoint, none, none, none}},
      {"wakes leave room for one of their calls",
       {server, server, waking(50), waking(50)},
       {none, none, reserve_whole, none}},
      {"where no room can come, one is woken watched",
       {server, steady_holding(60), steady_holding(60), waking(10), waking(10)},
       {none, none, none, extend_margin, none}},
  };
  for (const auto& [behaviour, claims, expected, run_bytes] : cases)
    EXPECT_EQ(plan_memory(claims, {.share_bytes = 400, .host_bytes = 600, .run_bytes = run_bytes}), expected)
        << behaviour;
}

// Each sandbox grows to a size within its limit, and ends. It stalls again after every step, and so gives up its limit
// as early as it may.
RC_GTEST_PROP(MemoryPlan, NeverReservesMoreThanTheShareAndLetsEverySandboxFinish, ()) {
  const MemoryRoom room{.share_bytes = test::draw(300, 900), .host_bytes = 1000};
  std::vector<std::int64_t> sizes(test::draw(1, 8));
  for (std::int64_t& size : sizes) size = test::draw(1, 160);
  std::vector<MemoryClaim> claims(sizes.size(), claim_holding(0, MemoryState::stalled));
  for (int round = 0; !claims.empty(); ++round) {
    RC_ASSERT(round < 1000);
    const std::vector<MemoryOrder> orders = plan_memory(claims, room);
    std::int64_t reserved = 0;
    for (std::size_t index = 0; index < claims.size(); ++index) {
      MemoryClaim& claim = claims[index];
      if (orders[index] == MemoryOrder::reserve_whole) claim.state = MemoryState::whole;
      if (orders[index] == MemoryOrder::extend_margin) claim.state = MemoryState::watched;
      reserved += claim.reserved_bytes();
    }
    RC_ASSERT(reserved <= room.share_bytes);
    for (std::size_t index = claims.size(); index-- > 0;) {
      MemoryClaim& claim = claims[index];
      if (claim.state == MemoryState::stalled) continue;
      claim.held_bytes = std::min({sizes[index], claim.reserved_bytes(), claim.held_bytes + 40});
      claim.state = MemoryState::stalled;
      if (claim.held_bytes < sizes[index]) continue;
      claims.erase(claims.begin() + static_cast<std::ptrdiff_t>(index));
      sizes.erase(sizes.begin() + static_cast<std::ptrdiff_t>(index));
    }
  }
}

TEST(FairCpuShare, DividesWhatTheModestLeave) {
  EXPECT_TRUE(std::isinf(fair_cpu_share({0.5, 0.5, 1}, 2)));
  EXPECT_EQ(fair_cpu_share({1, 1, 1, 1}, 2), 0.5);
  EXPECT_EQ(fair_cpu_share({2, 0, 0.25, 0.25, 1}, 2), 0.75);
}

}  // namespace
}  // namespace sandfleet
