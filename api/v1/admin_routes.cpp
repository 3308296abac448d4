#include "api/v1/admin_routes.hpp"

#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/v1/key_json.hpp"
#include "core/json_text.hpp"
#include "scheduler/metering/ledger_queue.hpp"
#include "store/audit.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Task<HttpResponse> create_key(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  KeyRequest order{fields.text("tenant").value_or(""), fields.text("role").value_or("run"),
                   fields.text("name").value_or("")};
  fields.refuse_the_rest();
  const IssuedKey issued = co_await call.api.keys.issue(std::move(order), call.api.clock.wall_time());
  co_return HttpResponse{.status = 201, .body = to_text(key_json(issued))};
}

Task<HttpResponse> list_keys(Call& call) {
  const std::vector<ApiKey> keys = co_await call.api.keys.list();
  co_return HttpResponse{.body = to_text(key_json(keys))};
}

Task<HttpResponse> remove_key(Call& call) {
  const ApiKey key = co_await call.api.keys.revoke(call.segments[0], call.api.clock.wall_time());
  co_return HttpResponse{.body = to_text(key_json(key))};
}

Json audit_json(const AuditEntry& entry) {
  const auto unless_empty = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const AuditRow& row = entry.row;
  return {{"id", entry.id},
          {"at", timestamp(row.at)},
          {"tenant", row.tenant},
          {"key_id", unless_empty(row.key_id)},
          {"tool", unless_empty(row.tool)},
          {"route", row.route},
          {"outcome", row.outcome},
          {"duration_ms", to_seconds(row.duration) * 1000},
          {"argument_bytes", row.argument_bytes},
          {"result_bytes", row.result_bytes},
          {"run_id", unless_empty(row.run_id)},
          {"destination", unless_empty(row.destination)}};
}

Task<HttpResponse> get_audit(Call& call) {
  Query query(call.exchange.query());
  const std::string tenant = query.text("tenant").value_or("");
  const std::int64_t after = query.integer("after", 0, INT64_MAX).value_or(0);
  const std::int64_t limit = query.integer("limit", 1, 10'000).value_or(100);
  query.refuse_the_rest();
  // A failed commit is ignored: the entries that are in the ledger already can still be read.
  std::ignore = co_await call.api.ledger.commit();
  HttpResponse response;
  std::function<void()> read = [&] {
    Json entries = Json::array();
    for (const AuditEntry& entry : read_audit(LedgerSnapshot(call.api.ledger_path, std::nullopt), tenant, after, limit))
      entries.push_back(audit_json(entry));
    response.body = to_text({{"entries", entries}});
  };
  co_await call.api.ledger_reader.run(call.caller.tenant, std::move(read));
  co_return response;
}

}  // namespace

std::vector<Route> admin_routes() {
  return {{"POST", "/v1/keys", create_key, Route::nothing_more, Route::admin},
          {"GET", "/v1/keys", list_keys, Route::nothing_more, Route::admin},
          {"DELETE", "/v1/keys/*", remove_key, Route::nothing_more, Route::admin},
          {"GET", "/v1/audit", get_audit, Route::query, Route::admin}};
}

}  // namespace sandfleet
