#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/time.hpp"

namespace date {
class time_zone;  // NOLINT(readability-identifier-naming)
}

namespace sandfleet {

// The length of the month that a monthly price pays for.
inline constexpr Duration kPriceMonth = std::chrono::days(30);

// From `start` up to but not including `end`.
struct Period {
  WallTime start;
  WallTime end;

  [[nodiscard]] Duration length() const { return end - start; }
  [[nodiscard]] bool contains(WallTime time) const { return start <= time && time < end; }
  bool operator==(const Period&) const = default;
};

inline constexpr Period kAllTime{WallTime::min(), WallTime::max()};

// The time that both periods cover. The result has no length if they do not overlap.
[[nodiscard]] inline Period overlap(Period one, Period other) {
  const WallTime start = std::max(one.start, other.start);
  return {start, std::max(start, std::min(one.end, other.end))};
}

enum class TimeUnit : std::uint8_t { hour, day, month };

// Divides time into the hours, days and months of one time zone. A cheap value to copy.
class Calendar {
 public:
  Calendar() = default;  // UTC.

  // Takes a name such as "Europe/Berlin". Throws std::invalid_argument if the zone is unknown.
  explicit Calendar(const std::string& zone);

  [[nodiscard]] std::string zone() const;
  [[nodiscard]] Period period_of(WallTime time, TimeUnit unit) const;

  // "2026-03", "2026-03-29" or "2026-03-29T03:00+02:00". An hour's name has the offset, because the same hour occurs
  // twice when the clocks go back.
  [[nodiscard]] std::string name_of(WallTime time, TimeUnit unit) const;

  // RFC 3339, to the second.
  [[nodiscard]] std::string timestamp(WallTime time) const;

  // Returns the month or day that `text` names, or an empty period at the instant of a timestamp. A timestamp without
  // an offset is read in this zone.
  [[nodiscard]] std::optional<Period> parse(std::string_view text) const;

 private:
  [[nodiscard]] Duration offset_at(WallTime time) const;
  [[nodiscard]] WallTime from_local(WallTime reading) const;

  const date::time_zone* zone_ = nullptr;
};

}  // namespace sandfleet
