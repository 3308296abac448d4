#include "report/spend/machines.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <vector>

namespace sandfleet {
namespace {

Session session_on(const char* machine, int from_hour, int to_hour, double usd_per_hour, double share = 1) {
  return {.period = {WallTime(std::chrono::hours(from_hour)), WallTime(std::chrono::hours(to_hour))},
          .host_usd_per_hour = usd_per_hour,
          .ops_usd_per_month = usd_per_hour,
          .machine = machine,
          .machine_share = share};
}

TEST(Machines, AreChargedOnceForEachHour) {
  const struct {
    const char* behaviour;
    std::vector<Session> sessions;
    double expected_usd;
  } cases[] = {
      {"one takes over from another", {session_on("a", 8, 20, 1), session_on("a", 0, 10, 1)}, 20},
      {"the higher price counts", {session_on("a", 0, 10, 1), session_on("a", 4, 6, 3)}, 14},
      {"a gap is free", {session_on("a", 0, 2, 1), session_on("a", 5, 5, 9), session_on("a", 8, 10, 1)}, 4},
      {"two machines", {session_on("a", 0, 10, 1), session_on("b", 0, 10, 1)}, 20},
      {"machines that were not recorded", {session_on("", 0, 10, 1), session_on("", 0, 10, 1)}, 20},
      {"halves of a machine", {session_on("a", 0, 10, 1, 0.5), session_on("a", 0, 10, 1, 0.5)}, 20},
      {"parts that do not fit together", {session_on("a", 0, 10, 1, 0.75), session_on("a", 0, 10, 1, 0.75)}, 10},
  };
  for (const auto& [behaviour, sessions, expected_usd] : cases) {
    double usd = 0;
    for (const Session& charged : with_machines_counted_once(sessions)) {
      usd += charged.host_usd_per_hour * to_seconds(charged.period.length()) / 3600;
      EXPECT_EQ(charged.ops_usd_per_month, charged.host_usd_per_hour) << behaviour;
    }
    EXPECT_DOUBLE_EQ(usd, expected_usd) << behaviour;
  }
}

}  // namespace
}  // namespace sandfleet
