#include "pool/route.hpp"

#include <gtest/gtest.h>

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using enum PlacementReason;
using Choice = std::pair<std::size_t, PlacementReason>;

// Three pools: 0 on the host, 1 in a dear cloud and 2 in a cheap one.
class ChooseRoute : public testing::Test {
 protected:
  [[nodiscard]] Choice choose(bool prefers_host, std::optional<Duration> longest_wait = {}) const {
    std::vector<Candidate> ranked = pools_;
    rank(ranked, prefers_host);
    const Destination chosen = choose_route(ranked, local_share, longest_wait);
    return {chosen.pool, chosen.reason};
  }

  std::vector<Candidate> pools_{{0, false, 9}, {1, true, 2}, {2, true, 1}};
};

TEST_F(ChooseRoute, TakesThePreferredSideAndThereTheCheapest) {
  EXPECT_EQ(choose(true), Choice(0, local_share));
  EXPECT_EQ(choose(false), Choice(2, local_share));
}

TEST_F(ChooseRoute, SaysWhyTheFirstChoiceWasPassedOver) {
  pools_[0].availability = Availability::full;
  EXPECT_EQ(choose(true), Choice(2, overflow));
  pools_[2].availability = Availability::failing;
  EXPECT_EQ(choose(false), Choice(1, failover));
  pools_[1].availability = pools_[2].availability = Availability::over_budget;
  EXPECT_EQ(choose(false), Choice(0, budget));
}

TEST_F(ChooseRoute, WaitsForAHostThatIsFreeSoonerThanACloudStarts) {
  pools_[0] = {.availability = Availability::full, .wait = 1s};
  pools_[2].wait = 2s;
  pools_[2].needs_start = true;
  EXPECT_EQ(choose(true), Choice(0, local_share));
  pools_[0].wait = 2s;
  EXPECT_EQ(choose(true), Choice(2, overflow));
}

TEST_F(ChooseRoute, PaysMoreOnlyToMeetALongestWait) {
  pools_[2].wait = 2s;
  EXPECT_EQ(choose(false, 2s), Choice(2, local_share));
  EXPECT_EQ(choose(false, 1s), Choice(1, max_wait));
  pools_[0].wait = pools_[1].wait = 2s;
  EXPECT_EQ(choose(false, 1s), Choice(2, local_share));
}

}  // namespace
}  // namespace sandfleet::test
