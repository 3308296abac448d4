#include "core/calendar.hpp"

#include <date/tz.h>
#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace sandfleet {
namespace {

using std::chrono::floor;

template <typename Value>
bool parses_whole(std::string_view text, const char* format, Value& value) {
  std::istringstream stream{std::string(text)};
  return date::from_stream(stream, format, value) && stream.peek() == EOF;
}

std::string offset_text(Duration offset) {
  if (offset == Duration(0)) return "Z";
  const auto minutes = floor<std::chrono::minutes>(std::chrono::abs(offset)).count();
  return fmt::format("{}{:02}:{:02}", offset.count() < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

}  // namespace

Calendar::Calendar(const std::string& zone) {
  if (zone == "UTC") return;  // The usual case need not load the time zone database.
  try {
    zone_ = date::locate_zone(zone);
  } catch (const std::runtime_error&) {
    throw std::invalid_argument(fmt::format("there is no time zone \"{}\": give a name such as Europe/Berlin", zone));
  }
}

std::string Calendar::zone() const { return zone_ == nullptr ? "UTC" : zone_->name(); }

Duration Calendar::offset_at(WallTime time) const {
  return zone_ == nullptr ? Duration(0) : zone_->get_info(time).offset;
}

// The first instant at which the zone's clocks show `reading` or later.
WallTime Calendar::from_local(WallTime reading) const {
  if (zone_ == nullptr) return reading;
  return zone_->to_sys(date::local_time<Duration>(reading.time_since_epoch()), date::choose::earliest);
}

Period Calendar::period_of(WallTime time, TimeUnit unit) const {
  const Duration offset = offset_at(time);
  if (unit == TimeUnit::hour) {
    const WallTime start = floor<std::chrono::hours>(time + offset) - offset;
    const Period hour{start, start + std::chrono::hours(1)};
    if (zone_ == nullptr) return hour;
    const date::sys_info rule = zone_->get_info(time);  // Some zones change by half an hour, which cuts an hour short.
    return {std::max<WallTime>(hour.start, rule.begin), std::min<WallTime>(hour.end, rule.end)};
  }
  const date::sys_days day = floor<date::days>(time + offset);
  if (unit == TimeUnit::day) return {from_local(day), from_local(day + date::days(1))};
  const date::year_month_day named(day);
  const date::year_month_day first = named.year() / named.month() / 1;
  return {from_local(date::sys_days(first)), from_local(date::sys_days(first + date::months(1)))};
}

std::string Calendar::name_of(WallTime time, TimeUnit unit) const {
  const Duration offset = offset_at(time);
  if (unit == TimeUnit::hour) return date::format("%FT%H:00", time + offset) + offset_text(offset);
  return date::format(unit == TimeUnit::day ? "%F" : "%Y-%m", time + offset);
}

std::string Calendar::timestamp(WallTime time) const {
  const Duration offset = offset_at(time);
  return date::format("%FT%T", floor<std::chrono::seconds>(time + offset)) + offset_text(offset);
}

std::optional<Period> Calendar::parse(std::string_view text) const {
  if (text.find('-') != 4) return std::nullopt;  // Otherwise 01-02-03 would parse as a day of the year 1.
  if (date::year_month month{}; parses_whole(text, "%Y-%m", month)) {
    return period_of(from_local(date::sys_days(month / 1)), TimeUnit::month);
  }
  if (date::sys_days day; parses_whole(text, "%F", day)) return period_of(from_local(day), TimeUnit::day);

  std::string stamp(text);
  if (stamp.size() > 10 && stamp[10] == ' ') stamp[10] = 'T';
  if (stamp.ends_with('Z')) stamp.replace(stamp.size() - 1, 1, "+00:00");
  WallTime time;
  for (const char* format : {"%FT%T%Ez", "%FT%R%Ez"}) {
    if (parses_whole(stamp, format, time)) return Period{time, time};
  }
  for (const char* format : {"%FT%T", "%FT%R"}) {
    if (parses_whole(stamp, format, time)) return Period{from_local(time), from_local(time)};
  }
  return std::nullopt;
}

}  // namespace sandfleet
