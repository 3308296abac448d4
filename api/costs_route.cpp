#include "api/costs_route.hpp"

#include <fmt/core.h>

#include <boost/url/parse_query.hpp>
#include <nlohmann/json.hpp>

#include "api/problem.hpp"
#include "core/json_text.hpp"
#include "report/spend/json.hpp"
#include "scheduler/meter.hpp"

namespace sandfleet {
namespace {

// Each takes up to some 10 KB of the daemon's memory.
constexpr std::size_t kMostGroups = 20'000;

SpendRequest parse_parameters(std::string_view query) {
  const auto parameters = boost::urls::parse_query({query.data(), query.size()});
  if (!parameters) throw InvalidParameter("the query", "is not percent-encoded");
  SpendRequest request;
  const std::map<std::string, std::optional<std::string>*> singles{{"from", &request.from},
                                                                   {"to", &request.to},
                                                                   {"period", &request.period},
                                                                   {"last", &request.last},
                                                                   {"timezone", &request.timezone}};
  for (const auto& parameter : *parameters) {
    if (parameter.key.empty() && !parameter.has_value) continue;
    const std::string name = parameter.key.decode();
    std::string value = parameter.value.decode(boost::urls::encoding_opts(/*space_as_plus=*/true));
    if (name == "group_by") {
      request.group_by.push_back(std::move(value));
      continue;
    }
    const auto single = singles.find(name);
    if (single == singles.end()) {
      throw InvalidParameter(name, "unknown parameter; there are: from, to, period, last, group_by, timezone");
    }
    if (single->second->has_value()) throw InvalidParameter(name, "is given twice");
    // A space where an offset begins was a plus sign that the caller did not encode.
    if (const auto space = value.rfind(' '); space != std::string::npos && space > std::size("2026-03-29"))
      value[space] = '+';
    *single->second = std::move(value);
  }
  return request;
}

HttpResponse answer(std::string_view parameters, const Services& services, WallTime now) {
  try {
    const SpendQuery query = parse_spend_request(parse_parameters(parameters), services.calendar, now, kMostGroups);
    const LedgerSnapshot ledger(services.ledger_path, now);
    const Ledgers ledgers(&ledger, 1);
    return {.body = to_text(spend_json(add_up(ledgers, query, services.prices), forecast(ledgers, query, now)))};
  } catch (const InvalidParameter& error) {
    return problem({RefusalCode::invalid_field, fmt::format("{:.100}: {}", error.name(), error.what())});
  }
}

}  // namespace

Task<HttpResponse> get_costs(HttpExchange& exchange, const Services& services, Workers& reader) {
  if (const auto committed = co_await services.meter.commit(); !committed) {
    co_return problem({RefusalCode::ledger_unavailable, "the ledger cannot be written: " + committed.error(), 1});
  }
  HttpResponse response;
  const std::string parameters(exchange.query());
  const WallTime now = services.clock.wall_time();
  std::function<void()> read = [&] { response = answer(parameters, services, now); };
  co_await reader.run(std::move(read));
  co_return response;
}

}  // namespace sandfleet
