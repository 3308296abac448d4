#include "report/spend/query.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>

namespace sandfleet {
namespace {

constexpr std::string_view kLabelPrefix = "label:";

Calendar parse_zone(const std::string& zone) {
  try {
    return Calendar(zone);
  } catch (const std::invalid_argument& error) {
    throw InvalidParameter("timezone", error.what());
  }
}

Period parse_time(const char* name, const std::string& text, const Calendar& calendar) {
  if (const auto period = calendar.parse(text)) return *period;
  throw InvalidParameter(
      name, fmt::format("\"{:.100}\" is not a time such as 2026-03, 2026-03-29 or 2026-03-29T14:30:00+02:00", text));
}

Duration parse_length(std::string_view text) {
  int count = 0;
  const std::string_view unit(std::from_chars(text.begin(), text.end(), count).ptr, text.end());
  if (count < 1 || count > 1'000'000 || (unit != "m" && unit != "h" && unit != "d")) {
    throw InvalidParameter("last", fmt::format("\"{:.100}\" is not a length such as 15m, 24h or 30d", text));
  }
  if (unit == "m") return std::chrono::minutes(count);
  return std::chrono::hours(unit == "h" ? count : 24 * count);
}

Period parse_range(const SpendRequest& request, const Calendar& calendar, WallTime now) {
  if (request.period) {
    if (request.from || request.to || request.last) throw InvalidParameter("period", "cannot go with from, to or last");
    const Period period = parse_time("period", *request.period, calendar);
    if (period.start == period.end) throw InvalidParameter("period", "must be a month or a day, such as 2026-03");
    return period;
  }
  Period range = kAllTime;
  if (request.to) range.end = parse_time("to", *request.to, calendar).start;
  if (request.from && request.last) throw InvalidParameter("last", "cannot go with from");
  if (request.from) range.start = parse_time("from", *request.from, calendar).start;
  if (request.last) range.start = (request.to ? range.end : now) - parse_length(*request.last);
  if (range.start >= range.end) {
    throw InvalidParameter("to", "must be later than from, as the range ends just before it. For one day, give period");
  }
  return range;
}

void add_dimension(SpendQuery& query, const std::string& name) {
  UsageQuery& usage = query.usage;
  if (std::ranges::count(query.group_by, name) > 0) throw InvalidParameter("group_by", name + " is given twice");
  if (const auto unit = time_unit_named(name)) {
    if (usage.unit) throw InvalidParameter("group_by", "takes only one of hour, day and month");
    usage.unit = unit;
  } else if (name.starts_with(kLabelPrefix) && name != kLabelPrefix) {
    if (usage.label) throw InvalidParameter("group_by", "takes only one label");
    usage.label = name.substr(kLabelPrefix.size());
  } else if (name != "tenant" && name != "tool" && name != "template" && name != "backend") {
    throw InvalidParameter("group_by", fmt::format("there is no \"{:.100}\"; there are: hour, day, month, tenant, "
                                                   "template, tool, backend, label:NAME",
                                                   name));
  }
  usage.by_tenant |= name == "tenant";
  usage.by_tool |= name == "tool";
  query.group_by.push_back(name);
}

}  // namespace

SpendQuery SpendQuery::regrouped(const std::vector<std::string>& dimensions) const {
  SpendQuery query{{.range = usage.range, .calendar = usage.calendar, .most_keys = usage.most_keys}};
  query.usage.only_tenant = usage.only_tenant;
  query.usage.by_tenant = usage.only_tenant.has_value();
  for (const std::string& name : dimensions) add_dimension(query, name);
  return query;
}

std::optional<TimeUnit> time_unit_named(std::string_view dimension) {
  if (dimension == "hour") return TimeUnit::hour;
  if (dimension == "day") return TimeUnit::day;
  if (dimension == "month") return TimeUnit::month;
  return std::nullopt;
}

SpendQuery parse_spend_request(const SpendRequest& request, const Calendar& calendar, WallTime now,
                               std::size_t most_groups) {
  SpendQuery query{{.calendar = request.timezone ? parse_zone(*request.timezone) : calendar, .most_keys = most_groups}};
  query.usage.range = parse_range(request, query.usage.calendar, now);
  if (request.group_by.empty()) return query.regrouped({"template", "backend"});
  for (const std::string& list : request.group_by) {
    std::vector<std::string> names;
    boost::split(names, list, [](char letter) { return letter == ','; });
    for (const std::string& name : names) add_dimension(query, boost::trim_copy(name));
  }
  return query;
}

}  // namespace sandfleet
