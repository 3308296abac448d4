#include "api/v1/volumes_routes.hpp"

#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "async/pacing.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/volume_store.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Json volume_json(const Volume& volume) {
  const VolumeRecord& record = volume.record;
  return {{"id", record.id},
          {"name", record.name},
          {"tenant", record.tenant},
          {"created_at", timestamp(record.created)},
          {"size_mib", record.size_bytes / kMiB},
          {"used_bytes", record.used_bytes},
          {"mounted", volume.mounts > 0}};
}

Task<HttpResponse> create_volume(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  std::string name = fields.required("name");
  std::optional<std::int64_t> size_bytes;
  if (const auto mib = fields.integer("size_mib", 1, kMostVolumeMib)) size_bytes = *mib * kMiB;
  fields.refuse_the_rest();
  const auto volume = co_await call.api.volumes.create(call.caller.tenant, std::move(name), size_bytes);
  co_return json_reply(volume_json(*volume), 201);
}

Task<HttpResponse> list_volumes(Call& call) {
  Query parameters(call.exchange.query());
  const std::optional<std::int64_t> after = parameters.integer("after", 0, INT64_MAX);
  const auto limit = static_cast<std::size_t>(parameters.integer("limit", 1, 1000).value_or(100));
  const Caller viewer = narrowed_to(call.caller, parameters.text("tenant"));
  parameters.refuse_the_rest();

  const VolumePage page = call.api.volumes.list(viewer, after, limit);
  Json reply{{"volumes", Json::array()}, {"next", page.next ? Json(std::to_string(*page.next)) : Json()}};
  Pacer pacer;
  for (const auto& volume : page.volumes) {
    const std::size_t weight = json_weight(reply["volumes"].emplace_back(volume_json(*volume)));
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> get_volume(Call& call) {
  const auto volume = co_await call.api.volumes.find_measured(call.segments[0], call.caller);
  co_return json_reply(volume_json(*volume));
}

Task<HttpResponse> delete_volume(Call& call) {
  co_await call.api.volumes.remove(call.segments[0], call.caller);
  co_return no_content();
}

}  // namespace

std::vector<Route> volume_routes() {
  return {{"POST", "/v1/volumes", create_volume},
          {"GET", "/v1/volumes", list_volumes, Route::query},
          {"GET", "/v1/volumes/*", get_volume},
          {"DELETE", "/v1/volumes/*", delete_volume}};
}

}  // namespace sandfleet
