#include "cost_model/placer.hpp"

#include <gtest/gtest.h>

#include <queue>
#include <random>

#include "cost_model/capacity.hpp"
#include "daemon/config/config.hpp"

namespace sandfleet::test {
namespace {

constexpr double kDayS = 86'400;
constexpr double kRunS = 60;

PlacementSettings settings_with(const std::string& placement) {
  constexpr const char* kTemplate = R"(
    [templates.python]
    backends = ["local", "e2b"]
    cpu = 2
    memory_mib = 4096
    [placement]
  )";
  return parse_config(kTemplate + placement, "test").placement;
}

double break_even_of(const PlacementSettings& settings) {
  return break_even_runs_per_day({.mean_duration_s = kRunS}, settings.clouds.front()).value_or(0);
}

LoadSample sample_of(double seconds, double runs, const PlanTerms& terms) {
  const double busy_s = runs * kRunS;
  return {seconds, runs, busy_s, busy_s * 2, busy_s * 4, busy_s * terms.cloud.usd_per_second(terms.size())};
}

void run_steadily(Placer& placer, double runs_per_day, int hours) {
  const LoadSample hour = sample_of(3600, runs_per_day / 24, placer.settings().clouds.front());
  for (int count = 0; count < hours; ++count) placer.observe(hour);
}

// Plays each run against a number of hosts, and adds up the bill without the model's formulas for overflow, so that the
// model can be judged against it.
class Bill {
 public:
  explicit Bill(const PlanTerms& terms) : terms_(terms) {}

  double play(const std::vector<double>& arrivals, double seconds, int hosts, double runs_per_day) {
    const double rate = terms_.cloud.usd_per_second(terms_.size());
    double monthly_usd = terms_.cloud.plans.front().usd_per_month.value;
    if (hosts > 0) monthly_usd += (hosts * terms_.host_usd_per_month()) + terms_.ops_usd_per_month.value;
    double usd = monthly_usd * seconds / (30 * kDayS);
    // The daemon keeps a warm pool in the cloud for overflow too.
    usd +=
        with_hosts({.runs_per_day = runs_per_day, .mean_duration_s = kRunS}, terms_, hosts).cloud_idle * rate * seconds;
    for (const double at : arrivals) {
      while (!ends_.empty() && ends_.front() <= at) ends_.pop();
      if (static_cast<double>(ends_.size()) < hosts * terms_.slots_per_host()) {
        ends_.push(at + kRunS);
      } else {
        usd += rate * (kRunS + 1);
      }
    }
    return usd;
  }

 private:
  const PlanTerms& terms_;
  std::queue<double> ends_;
};

TEST(Placer, FollowsLoadThatRisesAndFallsOverSixtyDays) {
  const PlacementSettings settings = settings_with("committed_hosts = 0");
  const PlanTerms& terms = settings.clouds.front();
  const auto volume_at = [](double time_s) { return 40'000 - (38'000 * std::abs((time_s / kDayS) - 30) / 30); };
  Placer placer(settings, {});
  Bill ours(terms);
  std::vector<Bill> with_fixed_hosts(5, Bill(terms));
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  double usd = 0;
  double hindsight_usd = 0;
  std::vector<double> switched_at;
  ASSERT_EQ(placer.hosts(), 0);

  constexpr double kStepS = 300;
  double next_arrival = 0;
  for (int day = 0; day < 60; ++day) {
    std::vector<double> day_usd(with_fixed_hosts.size());
    for (int step = 1; step <= kDayS / kStepS; ++step) {
      const double until = (day * kDayS) + (step * kStepS);
      std::vector<double> arrivals;
      while (next_arrival < until) {
        arrivals.push_back(next_arrival);
        next_arrival += std::exponential_distribution(volume_at(until) / kDayS)(random);
      }
      usd += ours.play(arrivals, kStepS, placer.hosts(), volume_at(until));
      for (std::size_t hosts = 0; hosts < day_usd.size(); ++hosts) {
        day_usd[hosts] += with_fixed_hosts[hosts].play(arrivals, kStepS, static_cast<int>(hosts), volume_at(until));
      }
      const double share = placer.local_share();
      placer.observe(sample_of(kStepS, static_cast<double>(arrivals.size()), terms));
      if (placer.local_share() != share) switched_at.push_back(volume_at(until));
    }
    hindsight_usd += std::ranges::min(day_usd);
  }

  const double break_even = break_even_of(settings);
  ASSERT_EQ(switched_at.size(), 2U);
  for (const double volume : switched_at) EXPECT_NEAR(volume / break_even, 1, 0.15);
  EXPECT_LE(usd / hindsight_usd, 1.05);
  std::cout << "break-even " << break_even << ", switched at " << switched_at[0] << " and " << switched_at[1]
            << ", cost " << usd / hindsight_usd << " of hindsight\n";
}

TEST(Placer, StaysPutWhileTheLoadWaversAroundBreakEven) {
  const PlacementSettings settings = settings_with("committed_hosts = 0");
  for (const int hosts : {0, 1}) {
    Placer placer(settings, {});
    run_steadily(placer, break_even_of(settings) * (hosts == 0 ? 0.5 : 1.5), 48);
    for (int day = 0; day < 10; ++day) {
      run_steadily(placer, break_even_of(settings) * (day % 2 == 0 ? 1.04 : 0.96), 24);
      EXPECT_EQ(placer.hosts(), hosts);
    }
  }
}

TEST(Placer, LetsTheExpectedLoadGiveWayToTheMeasuredOne) {
  Placer placer(settings_with("committed_hosts = 0\nexpected_runs_per_day = 20000"), {});
  EXPECT_EQ(placer.hosts(), 2) << "two hosts cost less than one and a cloud account";
  run_steadily(placer, 2000, 12);
  EXPECT_NEAR(placer.workload().runs_per_day, 11'000, 1);
  run_steadily(placer, 2000, 12);
  EXPECT_NEAR(placer.workload().runs_per_day, 2000, 1);
  EXPECT_EQ(placer.hosts(), 0);
}

TEST(Placer, TakesNoBurstInItsFirstMinutesForATrend) {
  Placer placer(settings_with("committed_hosts = 0"), {});
  placer.observe(sample_of(900, 1000, placer.settings().clouds.front()));
  EXPECT_EQ(placer.hosts(), 0);
}

TEST(Placer, KeepsCommittedHostsAndAddsToThem) {
  Placer placer(settings_with("committed_hosts = 2"), {});
  EXPECT_EQ(placer.hosts(), 2);
  run_steadily(placer, 200'000, 24);
  EXPECT_GE(placer.hosts(), 9);
}

TEST(Placer, WantsAHostUntilAPlanThatIsTooSmallIsUpgraded) {
  Placer placer(settings_with("committed_hosts = 0\n[prices.providers.e2b]\nplan = 'hobby'"), {});
  run_steadily(placer, 500, 24);
  EXPECT_EQ(placer.hosts_until_upgrade(), 0);
  run_steadily(placer, 4000, 24);
  EXPECT_EQ(placer.hosts(), 0) << "the pro plan is cheaper than a host";
  EXPECT_EQ(placer.hosts_until_upgrade(), 1);
}

TEST(Placer, PricesTheCloudByTheSizeThatItBillsFor) {
  const PlacementSettings settings = settings_with("committed_hosts = 0");
  Placer placer(settings, {});
  LoadSample day = sample_of(kDayS, 0.7 * break_even_of(settings), settings.clouds.front());
  day.cloud_usd *= 2;
  placer.observe(day);
  EXPECT_EQ(placer.hosts(), 1);
}

}  // namespace
}  // namespace sandfleet::test
