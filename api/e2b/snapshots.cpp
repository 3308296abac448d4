#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/e2b/control.hpp"
#include "core/json_text.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

Json snapshot_json(const SnapshotRecord& record) {
  return {{"snapshotID", record.id}, {"names", record.name.empty() ? Json::array() : Json::array({record.name})}};
}

// E2B's snapshots never expire, so these are kept for as long as the config allows.
Task<HttpResponse> take_snapshot(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  const std::string name = without_usual_tag(fields.text("name").value_or(""));
  MemoryWish memory = MemoryWish::if_possible;
  if (const auto is_wanted = fields.flag("memory")) memory = *is_wanted ? MemoryWish::required : MemoryWish::no;
  fields.refuse_the_rest_if_set();
  SnapshotStore& snapshots = call.api.snapshots;
  const auto snapshot = co_await snapshots.take(call.named_sandbox(), memory, snapshots.longest_life(), name);
  HttpResponse response{.status = 201, .body = to_text(snapshot_json(snapshot->record))};
  co_return response;
}

Task<HttpResponse> list_snapshots(Call& call) {
  Query parameters(call.exchange.query());
  SnapshotQuery query{.sandbox = parameters.text("sandboxID"),
                      .after = parameters.integer("nextToken", 0, INT64_MAX),
                      .limit = static_cast<std::size_t>(parameters.integer("limit", 1, 100).value_or(100))};
  if (const auto name = parameters.text("name")) query.name = without_usual_tag(*name);
  parameters.refuse_the_rest();
  const SnapshotPage page = call.api.snapshots.list(query, call.caller);
  Json listed = Json::array();
  for (const auto& snapshot : page.snapshots) listed.push_back(snapshot_json(snapshot->record));
  HttpResponse response{.body = to_text(listed)};
  if (page.next) response.headers.emplace_back("X-Next-Token", std::to_string(*page.next));
  co_return response;
}

Task<HttpResponse> fork_sandbox(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  ForkRequest request{.count = fields.integer("count", 1, ForkRequest::kMost).value_or(1)};
  if (const auto timeout = fields.integer("timeout", 0, INT32_MAX))
    request.time_to_live = std::chrono::seconds(*timeout);
  fields.refuse_the_rest_if_set();
  const auto forks =
      co_await call.api.sandboxes.fork(call.named_sandbox(), std::move(request), call.exchange.cancellation());
  Json results = Json::array();
  for (const auto& fork : forks) results.push_back({{"sandbox", detail_json(call, fork)}});
  co_return co_await large_json_reply(call.exchange, std::move(results), 201);
}

}  // namespace

std::vector<Route> snapshot_routes() {
  return {{"POST", "/sandboxes/*/snapshots", take_snapshot},
          {"GET", "/snapshots", list_snapshots},
          {"POST", "/sandboxes/*/fork", fork_sandbox}};
}

}  // namespace sandfleet::e2b
