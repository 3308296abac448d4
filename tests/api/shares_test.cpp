#include "api/shares.hpp"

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

TEST(Shares, TheOldestClaimIsTheFirstThatStillHoldsAPart) {
  Shares shares(100);
  Shares::Claim first(shares);
  Shares::Claim second(shares);
  first.set("a", 1);
  second.set("a", 1);
  first.set("a", 2);
  EXPECT_TRUE(first.is_oldest("a"));
  EXPECT_FALSE(second.is_oldest("a"));
  first.set("a", 0);
  EXPECT_TRUE(second.is_oldest("a"));
  EXPECT_TRUE(first.is_oldest("b"));
}

}  // namespace
}  // namespace sandfleet
