#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "async/pacing.hpp"
#include "core/timestamp.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Json snapshot_json(const Call& call, const SnapshotRecord& record) {
  return {{"id", record.id},
          {"name", record.name.empty() ? Json() : Json(record.name)},
          {"memory", record.memory_bytes > 0},
          {"tenant", record.payer.tenant},
          {"sandbox", record.sandbox},
          {"template", record.spec.name},
          {"labels", record.payer.labels},
          {"taken_at", timestamp(record.taken)},
          {"expires_at", timestamp(record.expires)},
          {"disk_bytes", record.disk_bytes},
          {"warm", call.api.scheduler.ready_from_snapshot(record.id)}};
}

Task<HttpResponse> take_snapshot(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  const MemoryWish memory = memory_wish_in(fields);
  const std::optional<Duration> time_to_live = fields.seconds("ttl_s");
  const std::string name = fields.text("name").value_or("");
  fields.refuse_the_rest();
  const auto snapshot = co_await call.api.snapshots.take(call.named_sandbox(), memory, time_to_live, name);
  Json reply = snapshot_json(call, snapshot->record);
  add_kept_memory({snapshot->record.memory_bytes, snapshot->why_no_memory}, reply);
  co_return json_reply(reply, 201);
}

Task<HttpResponse> fork_sandbox(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  ForkRequest request{.count = fields.integer("count", 1, ForkRequest::kMost).value_or(1),
                      .memory = memory_wish_in(fields),
                      .time_to_live = fields.seconds("ttl_s"),
                      .labels = fields.labels("labels")};
  fields.refuse_the_rest();
  const auto forks =
      co_await call.api.sandboxes.fork(call.named_sandbox(), std::move(request), call.exchange.cancellation());
  Json reply{{"sandboxes", Json::array()}};
  for (const auto& fork : forks)
    add_kept_memory(fork->restored(), reply["sandboxes"].emplace_back(sandbox_json(*fork)));
  add_kept_memory(least_restored(forks), reply);
  co_return co_await large_json_reply(call.exchange, std::move(reply), 201);
}

Task<HttpResponse> roll_back(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  const auto sandbox = call.named_sandbox();
  SnapshotStart to{call.api.snapshots.find(fields.required("snapshot"), call.caller), memory_wish_in(fields)};
  fields.refuse_the_rest();
  co_await sandbox->roll_back(std::move(to), call.exchange.cancellation());
  Json reply = sandbox_json(*sandbox);
  add_kept_memory(sandbox->restored(), reply);
  co_return json_reply(reply);
}

Task<HttpResponse> list_snapshots(Call& call) {
  Query parameters(call.exchange.query());
  const SnapshotQuery query{.sandbox = parameters.text("sandbox"),
                            .name = parameters.text("name"),
                            .after = parameters.integer("after", 0, INT64_MAX),
                            .limit = static_cast<std::size_t>(parameters.integer("limit", 1, 1000).value_or(100))};
  const Caller viewer = narrowed_to(call.caller, parameters.text("tenant"));
  parameters.refuse_the_rest();

  const SnapshotPage page = call.api.snapshots.list(query, viewer);
  Json reply{{"snapshots", Json::array()}, {"next", page.next ? Json(std::to_string(*page.next)) : Json()}};
  Pacer pacer;
  for (const auto& snapshot : page.snapshots) {
    const std::size_t weight = json_weight(reply["snapshots"].emplace_back(snapshot_json(call, snapshot->record)));
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> get_snapshot(Call& call) {
  co_return json_reply(snapshot_json(call, call.api.snapshots.find(call.segments[0], call.caller)->record));
}

Task<HttpResponse> delete_snapshot(Call& call) {
  co_await call.api.snapshots.remove(call.segments[0], call.caller);
  co_return no_content();
}

}  // namespace

std::vector<Route> snapshot_routes() {
  return {{"POST", "/v1/sandboxes/*/snapshots", take_snapshot},
          {"POST", "/v1/sandboxes/*/fork", fork_sandbox},
          {"POST", "/v1/sandboxes/*/rollback", roll_back},
          {"GET", "/v1/snapshots", list_snapshots, Route::query},
          {"GET", "/v1/snapshots/*", get_snapshot},
          {"DELETE", "/v1/snapshots/*", delete_snapshot}};
}

}  // namespace sandfleet
