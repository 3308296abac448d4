#include "cli/flags/flag_numbers.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>

namespace sandfleet {
namespace {

TEST(FlagNumber, IsReadInTheFlagsOwnUnit) {
  const struct {
    const char* flag;
    const char* text;
    double expected;
  } cases[] = {
      {"--runs-per-day", "15,000", 15'000},
      {"--runs-per-day", "15 000", 15'000},
      {"--runs-per-day", "1.500.000", 1'500'000},
      {"--runs-per-day", "1.1k", 1100},
      {"--runs-per-day", "2M", 2e6},
      {"--runs-per-day", "1e5", 1e5},
      {"--runs-per-day", "0.125", 0.125},
      {"--ops-usd-per-month", "$2,000", 2000},
      {"--ops-usd-per-month", "$2k", 2000},
      {"--usd", "-$12.40", -12.4},
      {"--usd", "12,40 USD", 12.4},
      {"--host-usd-per-hour", "1.536", 1.536},
      {"--host-usd-per-hour", "0,768", 0.768},
      {"--duration-s", "5.295", 5.295},
      {"--duration-s", "2m", 120},
      {"--cold-start-s", "250 ms", 0.25},
      {"--trace-days", "36h", 1.5},
      {"--memory-gib", "512MiB", 0.5},
      {"--hit-target", "99%", 0.99},
  };
  for (const auto& [flag, text, expected] : cases) EXPECT_DOUBLE_EQ(read_flag_number(flag, text), expected) << text;
}

TEST(FlagNumber, IsRefusedWithWhatToWrite) {
  const struct {
    const char* flag;
    const char* text;
    const char* advice;
  } cases[] = {
      {"--runs-per-day", "15.000", "write 15000 or 15.0000"},
      {"--ops-usd-per-month", "2.000", "write 2000 or 2.0000"},
      {"--host-usd-per-hour", "1,536", "write 1536 or 1.5360"},
      {"--runs-per-day", "2m", "such as 15000, 15k or 2M"},
      {"--runs-per-day", "$5", "such as 15000"},
      {"--runs-per-day", "", "such as 15000"},
      {"--runs-per-day", "0x10", "such as 15000"},
      {"--runs-per-day", "nan", "such as 15000"},
      {"--ops-usd-per-month", "€2000", "US dollars"},
      {"--ops-usd-per-month", "000", "'$2000'"},
      {"--ops-usd-per-month", ",000", "a shell"},
      {"--usd", "-.50", "a shell"},
      {"--duration-s", "5%", "a length of time"},
      {"--creates-per-s", "2m", "a number"},
      {"--trace-days", "2m", "a length of time"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { return read_flag_number(each.flag, each.text); },
                testing::ThrowsMessage<std::runtime_error>(
                    testing::AllOf(testing::StartsWith(each.flag), testing::HasSubstr(each.advice))))
        << each.text;
  }
}

TEST(FlagNumber, IsWholeWhereItMustBe) {
  EXPECT_EQ(read_flag_number("--runs", "1.5k", /*must_be_whole=*/true), 1500);
  EXPECT_THROW((void)read_flag_number("--runs", "1.5", /*must_be_whole=*/true), std::runtime_error);
}

}  // namespace
}  // namespace sandfleet
