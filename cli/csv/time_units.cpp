#include "cli/csv/time_units.hpp"

#include <array>

#include "cli/csv/characters.hpp"

namespace sandfleet::csv {

std::optional<std::chrono::nanoseconds> time_unit_named(std::string_view name) {
  using namespace std::chrono_literals;
  struct TimeUnitNames {
    std::chrono::nanoseconds unit;
    std::array<std::string_view, 4> names;
  };
  static constexpr TimeUnitNames kUnits[] = {
      {1s, {"s", "sec", "secs", "seconds"}},         {1ms, {"ms", "msec", "millis", "milliseconds"}},
      {1us, {"us", "µs", "micros", "microseconds"}}, {1ns, {"ns", "nsec", "nanos", "nanoseconds"}},
      {1min, {"min", "mins", "minute", "minutes"}},  {1h, {"h", "hr", "hrs", "hours"}},
      {24h, {"d", "day", "days", "serial"}},
  };
  for (const auto& [unit, names] : kUnits) {
    if (std::ranges::any_of(names, [&](std::string_view each) { return same_letters(each, name); })) return unit;
  }
  return std::nullopt;
}

}  // namespace sandfleet::csv
