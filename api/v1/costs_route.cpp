#include "api/v1/costs_route.hpp"

#include <nlohmann/json.hpp>

#include "api/common/fields.hpp"
#include "api/common/query.hpp"
#include "api/http/problem.hpp"
#include "core/json_text.hpp"
#include "report/spend/json.hpp"
#include "scheduler/metering/ledger_queue.hpp"

namespace sandfleet {
namespace {

// Each group takes up to some 10 KB of the daemon's memory.
constexpr std::size_t kMostGroups = 20'000;

// A space where a UTC offset begins was a plus sign that the caller did not encode.
std::optional<std::string> time_in(Query& query, const std::string& name) {
  std::optional<std::string> text = query.text(name);
  const std::size_t space = text.value_or("").rfind(' ');
  if (text && space != std::string::npos && space > std::size("2026-03-29")) (*text)[space] = '+';
  return text;
}

SpendRequest parse_parameters(Query query) {
  SpendRequest request{time_in(query, "from"), time_in(query, "to"),  query.text("period"),
                       query.text("last"),     query.all("group_by"), time_in(query, "timezone")};
  query.refuse_the_rest();
  return request;
}

std::string answer(const SpendRequest& request, const Call& call, WallTime now) try {
  SpendQuery query = parse_spend_request(request, call.api.calendar, now, kMostGroups);
  if (!call.caller.sees_all()) query.usage.only_tenant = call.caller.tenant;
  query = query.regrouped(query.group_by);
  const LedgerSnapshot ledger(call.api.ledger_path, now);
  const Ledgers ledgers(&ledger, 1);
  return to_text(spend_json(add_up(ledgers, query, call.api.prices), forecast(ledgers, query, now)));
} catch (const InvalidParameter& error) {
  throw InvalidField(error.name(), error.what());
}

}  // namespace

Task<HttpResponse> get_costs(Call& call) {
  const SpendRequest request = parse_parameters(Query(call.exchange.query()));
  if (!call.caller.sees_all()) call.count_request();
  // Open intervals count up to `now`, so it is taken before the commit. An interval may end while the commit is
  // written.
  const WallTime now = call.api.clock.wall_time();
  if (const auto committed = co_await call.api.ledger.commit(); !committed) {
    co_return problem(ledger_refusal(committed.error()));
  }
  HttpResponse response;
  std::function<void()> read = [&] { response.body = answer(request, call, now); };
  co_await call.api.ledger_reader.run(call.caller.tenant, std::move(read));
  co_return response;
}

}  // namespace sandfleet
