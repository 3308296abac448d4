#include "report/spend/json.hpp"

#include <nlohmann/json.hpp>

#include "report/json_values.hpp"
#include "report/spend/measures.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Json with_measures(Json object, const Spend& spend) {
  for (const auto& [name, unit, value] : measures_of(spend)) {
    object[name] = value && unit == Unit::count ? Json(static_cast<std::int64_t>(*value)) : or_null(value);
  }
  return object;
}

Json group_json(const SpendReport& report, const GroupKey& key, const Spend& spend) {
  Json group = Json::object();
  for (std::size_t index = 0; index < key.values.size(); ++index) {
    group[report.query.group_by[index]] = or_null(key.values[index]);
  }
  if (report.query.usage.unit) {
    const Period period = report.period_of(key);
    group["from"] = report.query.usage.calendar.timestamp(period.start);
    group["to"] = report.query.usage.calendar.timestamp(period.end);
  }
  return with_measures(std::move(group), spend);
}

Json adjustment_json(const Adjustment& adjustment, const Calendar& calendar) {
  const auto name = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"at", calendar.timestamp(adjustment.at)},
          {"entered", calendar.timestamp(adjustment.entered)},
          {"usd", adjustment.usd},
          {"reason", adjustment.reason},
          {"template", name(adjustment.account.template_name)},
          {"backend", name(adjustment.account.backend)},
          {"tenant", name(adjustment.account.tenant)},
          {"tool", name(adjustment.account.tool)}};
}

}  // namespace

Json spend_json(const SpendReport& report, const std::optional<SpendForecast>& forecast) {
  const Calendar& calendar = report.query.usage.calendar;
  Json reply{{"from", calendar.timestamp(report.shown.start)},
             {"to", calendar.timestamp(report.shown.end)},
             {"timezone", calendar.zone()},
             {"group_by", report.query.group_by},
             {"total", with_measures(Json::object(), report.total)},
             {"groups", Json::array()},
             {"forecast", nullptr},
             {"adjustments", Json::array()},
             {"caveats", report.caveats}};
  for (const auto& [key, spend] : report.groups) reply["groups"].push_back(group_json(report, key, spend));
  for (const Adjustment& each : report.adjustments) reply["adjustments"].push_back(adjustment_json(each, calendar));
  if (forecast) {
    reply["forecast"] = {{"month", calendar.name_of(forecast->month.start, TimeUnit::month)},
                         {"spent_usd", forecast->spent_usd},
                         {"month_end_usd", forecast->month_end_usd},
                         {"rate_since", calendar.timestamp(forecast->basis.start)}};
  }
  return reply;
}

Json reconciliation_json(const Reconciliation& reconciliation) {
  const auto amounts = [](const ReconciledDay& day) -> Json {
    return {
        {"billed_usd", or_null(day.billed_usd)}, {"ledger_usd", day.ledger_usd}, {"difference_usd", day.excess_usd()}};
  };
  Json days = Json::array();
  for (const ReconciledDay& day : reconciliation.days) {
    days.push_back({{"day", day.name}, {"last_day", day.last_day}});
    days.back().update(amounts(day));
    days.back()["differs"] = reconciliation.differs(day);
  }
  return {{"backend", or_null(reconciliation.backend)},
          {"timezone", reconciliation.time_zone},
          {"tolerance_usd", reconciliation.tolerance_usd},
          {"days_that_differ", reconciliation.days_that_differ()},
          {"total", amounts(reconciliation.total())},
          {"days", days},
          {"caveats", reconciliation.caveats}};
}

}  // namespace sandfleet
