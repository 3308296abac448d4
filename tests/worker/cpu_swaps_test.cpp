#include "worker/cpus/cpu_swaps.hpp"

#include <algorithm>
#include <map>
#include <random>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using BusyCpus = std::vector<std::set<int>>;

BusyCpus after_one_round(BusyCpus busy, const std::set<int>& host) {
  for (const auto& [sandbox, from, to] : plan_cpu_swaps(busy, host)) {
    busy[sandbox].erase(from);
    busy[sandbox].insert(to);
  }
  return busy;
}

std::map<int, int> sandboxes_by_cpu(const BusyCpus& busy, const std::set<int>& host) {
  std::map<int, int> counts;
  for (const int cpu : host) counts[cpu] = 0;
  for (const std::set<int>& cpus : busy) {
    for (const int cpu : cpus) ++counts.at(cpu);
  }
  return counts;
}

TEST(PlanCpuSwaps, MovesOnlyWhatGains) {
  const struct {
    const char* behaviour;
    BusyCpus before;
    std::set<int> host;
    BusyCpus after;
  } cases[] = {
      {"one of two on a CPU moves to the idle one", {{0}, {0}}, {0, 1}, {{1}, {0}}},
      {"sandboxes that are apart stay", {{0}, {1}}, {0, 1, 2}, {{0}, {1}}},
      {"an evenly crowded host stays", {{0}, {0}, {1}, {1}}, {0, 1}, {{0}, {0}, {1}, {1}}},
      {"the odd one takes its turn on the other CPU", {{0}, {0}, {1}}, {0, 1}, {{1}, {0}, {1}}},
      {"a sandbox keeps the CPU that it has alone", {{0, 1}, {1}}, {0, 1, 4}, {{0, 4}, {1}}},
      {"a CPU that the worker may not use is left alone", {{7}, {7}}, {0, 1}, {{7}, {7}}},
  };
  for (const auto& [behaviour, before, host, after] : cases)
    EXPECT_EQ(after_one_round(before, host), after) << behaviour;
}

RC_GTEST_PROP(PlanCpuSwaps, EvensOutTheCpusAndKeepsEachSandboxsCount, ()) {
  std::set<int> host;
  for (int left = draw(1, 8); left > 0; --left) host.insert(draw(0, 15));
  BusyCpus first(draw(0, 12));
  for (std::set<int>& cpus : first) {
    for (int left = draw(1, 3); left > 0; --left) cpus.insert(*rc::gen::elementOf(host));
  }
  BusyCpus busy = first;
  for (std::size_t round = 0; round < host.size(); ++round) busy = after_one_round(busy, host);

  for (std::size_t sandbox = 0; sandbox < busy.size(); ++sandbox)
    RC_ASSERT(busy[sandbox].size() == first[sandbox].size());
  const std::map<int, int> counts = sandboxes_by_cpu(busy, host);
  const auto [least, most] = std::ranges::minmax_element(counts, {}, [](const auto& each) { return each.second; });
  RC_ASSERT(most->second - least->second <= 1);
}

TEST(PlanCpuSwaps, GivesEqualSharesWhereTheSandboxesDoNotDivideEvenly) {
  const std::set<int> host{0, 1};
  constexpr int kRounds = 3000;
  std::vector<std::pair<std::set<int>, double>> cpus_and_time(3, {{0}, 0});
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
  for (int round = 0; round < kRounds; ++round) {
    std::ranges::shuffle(cpus_and_time, random);
    BusyCpus busy;
    for (const auto& [cpus, time] : cpus_and_time) busy.push_back(cpus);
    busy = after_one_round(busy, host);
    const std::map<int, int> counts = sandboxes_by_cpu(busy, host);
    for (std::size_t index = 0; index < busy.size(); ++index) {
      cpus_and_time[index].first = busy[index];
      cpus_and_time[index].second += 1.0 / counts.at(*busy[index].begin());
    }
  }
  for (const auto& [cpus, time] : cpus_and_time) EXPECT_NEAR(time / kRounds, 2.0 / 3, 0.03);
}

}  // namespace
}  // namespace sandfleet::test
