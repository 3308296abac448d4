#include "api/http/shares.hpp"

#include <gtest/gtest.h>

#include <list>

namespace sandfleet {
namespace {

// Takes one unit at a time for as long as that fits, and gives the count.
int take_all(Shares& shares, std::list<Shares::Claim>& claims, const std::string& tenant) {
  int taken = 0;
  for (; claims.emplace_back(shares).fits(tenant, 1); ++taken) claims.back().set(tenant, 1);
  return taken;
}

TEST(Shares, EachTenantLeavesAnEighthOfWhatItFound) {
  Shares shares(512);
  std::list<Shares::Claim> claims;
  EXPECT_EQ(take_all(shares, claims, "a"), 448);
  EXPECT_EQ(take_all(shares, claims, "b"), 56);
  EXPECT_EQ(take_all(shares, claims, "c"), 7);
  EXPECT_EQ(take_all(shares, claims, "a"), 0);
}

TEST(Shares, OneClaimMayGrowToTheTotalAndAlwaysShrink) {
  Shares shares(100);
  Shares::Claim claim(shares);
  claim.set("a", 99);
  EXPECT_TRUE(claim.fits("a", 100));
  EXPECT_FALSE(claim.fits("a", 101));
  claim.set("a", 200);
  EXPECT_TRUE(claim.fits("a", 150));
}

TEST(Shares, ClaimsThatDoNotFitWaitInOrder) {
  Shares shares(100);
  Shares::Claim holder(shares);
  Shares::Claim first(shares);
  Shares::Claim second(shares);
  Shares::Claim given_up(shares);
  std::string granted;
  holder.set("a", 90);
  given_up.ask("a", 1, [&] { granted += 'x'; });
  first.ask("a", 60, [&] { granted += '1'; });
  second.ask("a", 60, [&] { granted += '2'; });
  given_up.set("a", 0);
  EXPECT_EQ(granted, "");
  holder.set("a", 0);
  EXPECT_EQ(granted, "1");
  first.set("a", 10);
  EXPECT_EQ(granted, "12");
  EXPECT_EQ(shares.held_by("a"), 70);
}

TEST(Shares, ATenantsOldestClaimNeverWaits) {
  Shares shares(100);
  Shares::Claim first(shares);
  Shares::Claim second(shares);
  Shares::Claim of_other(shares);
  first.set("a", 50);
  second.set("a", 50);
  second.ask("a", 500, [] {});
  first.ask("a", 500, [] {});
  of_other.ask("b", 10, [] {});
  EXPECT_TRUE(second.is_waiting());
  EXPECT_EQ(first.amount(), 500);
  EXPECT_EQ(of_other.amount(), 10);
  first.set("a", 0);
  EXPECT_EQ(second.amount(), 500);
}

}  // namespace
}  // namespace sandfleet
