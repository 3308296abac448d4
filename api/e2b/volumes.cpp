#include "api/e2b/volumes.hpp"

#include "api/common/large_json.hpp"
#include "async/pacing.hpp"
#include "core/json_text.hpp"
#include "services/sandboxes/volume_store.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

Json listed_json(const VolumeRecord& record) { return {{"volumeID", record.id}, {"name", record.name}}; }

HttpResponse reply_with_token(const Call& call, const VolumeRecord& record, int status) {
  Json detail = listed_json(record);
  detail["token"] = call.api.tokens.token_for(record.secret, call.caller.key_id);
  // Without a domain, a client that lacks E2B_VOLUME_API_URL would send its files and token to the public cloud.
  detail["domain"] = call.api.sandbox_domain.name + call.api.sandbox_domain.port;
  return {.status = status, .body = to_text(detail)};
}

Task<HttpResponse> create_volume(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  std::string name = fields.required("name");
  fields.refuse_the_rest_if_set();
  const auto volume = co_await call.api.volumes.create(call.caller.tenant, std::move(name), std::nullopt);
  co_return reply_with_token(call, volume->record, 201);
}

Task<HttpResponse> list_volumes(Call& call) {
  const VolumePage page = call.api.volumes.list(call.caller, std::nullopt, SIZE_MAX);
  Json listed = Json::array();
  Pacer pacer;
  for (const auto& volume : page.volumes) {
    const std::size_t weight = json_weight(listed.emplace_back(listed_json(volume->record)));
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(listed));
}

Task<HttpResponse> get_volume(Call& call) {
  co_return reply_with_token(call, call.api.volumes.find(call.segments[0], call.caller)->record, 200);
}

Task<HttpResponse> delete_volume(Call& call) {
  co_await call.api.volumes.remove(call.segments[0], call.caller);
  co_return no_content();
}

}  // namespace

// A volume that does not exist gets the same reply as a wrong token, which so tells nothing of other tenants' volumes.
Caller holder_of_volume_token(const ApiState& api, const HttpExchange& exchange) {
  const std::string_view rest = exchange.path().substr(kVolumeContentRoot.size());
  const auto volume = api.volumes.find_any(std::string(rest.substr(0, rest.find('/'))));
  const auto key_id = volume ? api.tokens.verify(bearer_token(exchange), volume->record.secret) : std::nullopt;
  if (key_id) return {.key_id = *key_id, .tenant = volume->record.tenant, .role = Role::run};
  throw Refused(RefusalCode::unauthorized,
                "send the volume's token as `Authorization: Bearer TOKEN`. A token ends with its volume, and with the "
                "key that it came from");
}

std::vector<Route> volume_routes() {
  return {{"POST", "/volumes", create_volume},
          {"GET", "/volumes", list_volumes},
          {"GET", "/volumes/*", get_volume},
          {"DELETE", "/volumes/*", delete_volume}};
}

}  // namespace sandfleet::e2b
