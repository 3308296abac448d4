#include "guest/stand_ins.hpp"

#include <gtest/gtest.h>

#include <tuple>

namespace sandfleet::test {
namespace {

TEST(StandIns, ForgetTheNameUsedLongestAgoAndDoNotReuseItsAddress) {
  StandIns stand_ins;
  const std::uint32_t used = stand_ins.address_for("used");
  const std::uint32_t unused = stand_ins.address_for("unused");
  EXPECT_EQ(stand_ins.name_at(used), "used");
  for (std::size_t count = 1; count < StandIns::kMostNames; ++count) {
    std::ignore = stand_ins.address_for(std::to_string(count));
  }
  EXPECT_EQ(stand_ins.name_at(unused), std::nullopt);
  EXPECT_EQ(stand_ins.address_for("used"), used);
}

}  // namespace
}  // namespace sandfleet::test
