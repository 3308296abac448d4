#include "api/common/builds.hpp"
#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/network_fields.hpp"
#include "api/common/query.hpp"
#include "api/common/volume_fields.hpp"
#include "api/v1/run_reply.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "async/pacing.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

// A template that the tenant has built is a snapshot too.
SnapshotStart snapshot_start_in(const Call& call, Fields& fields, const std::optional<std::string>& template_name) {
  const std::optional<std::string> id = fields.text("snapshot");
  require(id || !fields.has("memory"), "memory", "goes with snapshot");
  if (!id) {
    auto own = template_name ? look_up_own(call, *template_name) : nullptr;
    return {own && own->record.is_template() ? std::move(own) : nullptr};
  }
  SnapshotStart from{call.api.snapshots.find(*id, call.caller), memory_wish_in(fields)};
  const std::string& own = from.snapshot->record.spec.name;
  require(template_name.value_or(own) == own, "template", "the snapshot is of " + own);
  return from;
}

Task<HttpResponse> create_sandbox(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  const std::optional<std::string> template_name = fields.text("template");
  const SnapshotStart from = snapshot_start_in(call, fields, template_name);
  SandboxOptions options{
      .template_name = template_name.value_or(from.snapshot ? from.snapshot->record.spec.name : "workspace"),
      .payer = {.tenant = call.caller.tenant, .labels = fields.labels("labels")},
      .env = fields.environment("env")};
  options.time_to_live = fields.seconds("ttl_s").value_or(call.api.sandboxes.usual_time_to_live());
  const std::string on_expiry = fields.text("on_expiry").value_or("delete");
  require(on_expiry == "delete" || on_expiry == "pause" || on_expiry == "save", "on_expiry",
          R"(must be "delete", "pause" or "save")");
  options.idempotency_key = call.exchange.header("Idempotency-Key");
  options.pauses_on_expiry = on_expiry != "delete";
  options.pauses_without_memory = on_expiry == "save";
  options.resumes_on_use = fields.flag("auto_resume").value_or(false);
  options.size = own_size_in(fields);
  options.network = network_in(fields, {});
  options.has_public_ports = fields.flag("public_ports").value_or(false);
  options.host_header = fields.host("host_header");
  options.https_ports = ports_in(fields, "https_ports");
  options.volumes = volume_mounts_in(fields, "volumes");
  fields.refuse_the_rest();
  const auto sandbox = co_await call.api.sandboxes.create(std::move(options), call.exchange.cancellation(), from);
  Json reply = sandbox_json(*sandbox);
  if (from.snapshot) add_kept_memory(sandbox->restored(), reply);
  co_return json_reply(reply, 201);
}

Task<HttpResponse> list_sandboxes(Call& call) {
  Query parameters(call.exchange.query());
  SandboxQuery query{.template_name = parameters.text("template"),
                     .after = parameters.integer("after", 0, INT64_MAX),
                     .limit = static_cast<std::size_t>(parameters.integer("limit", 1, 1000).value_or(100))};
  if (const auto state = parameters.text("state")) {
    require(state == "running" || state == "paused", "state", "must be running or paused");
    query.is_paused = state == "paused";
  }
  for (const std::string& label : parameters.all("label")) {
    const std::size_t equals = label.find('=');
    require(equals != std::string::npos, "label", "must be NAME=VALUE");
    require(query.labels.emplace(label.substr(0, equals), label.substr(equals + 1)).second, "label",
            "has a name twice");
  }
  const Caller viewer = narrowed_to(call.caller, parameters.text("tenant"));
  parameters.refuse_the_rest();

  const SandboxPage page = call.api.sandboxes.list(query, viewer);
  Json reply{{"sandboxes", Json::array()}, {"next", page.next ? Json(std::to_string(*page.next)) : Json()}};
  Pacer pacer;
  for (const auto& sandbox : page.sandboxes) {
    if (sandbox->ending()) continue;  // The sandbox ended while this loop waited for a turn.
    const std::size_t weight = json_weight(reply["sandboxes"].emplace_back(sandbox_json(*sandbox)));
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> get_sandbox(Call& call) { co_return json_reply(sandbox_json(*call.named_sandbox())); }

Task<HttpResponse> delete_sandbox(Call& call) {
  const auto sandbox = call.named_sandbox();
  co_await sandbox->delete_for_client();
  co_return no_content();
}

Duration time_to_live_in(Call& call, Fields& fields, bool is_required) {
  require(!is_required || fields.has("ttl_s"), "ttl_s", "is required");
  const Duration time = fields.seconds("ttl_s").value_or(call.api.sandboxes.usual_time_to_live());
  fields.refuse_the_rest();
  call.api.sandboxes.check_time_to_live(time);
  return time;
}

Task<HttpResponse> extend(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const auto sandbox = call.named_sandbox();
  sandbox->set_time_to_live(time_to_live_in(call, fields, /*is_required=*/true));
  co_await sandbox->commit();
  co_return json_reply(sandbox_json(*sandbox));
}

Task<HttpResponse> pause_sandbox(Call& call) {
  const auto sandbox = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  const bool keeps_memory = fields.flag("memory").value_or(true);
  fields.refuse_the_rest();
  Task<bool> pausing = keeps_memory ? sandbox->pause() : sandbox->pause_without_memory();
  co_await std::move(pausing);
  co_return json_reply(sandbox_json(*sandbox));
}

Task<HttpResponse> resume(Call& call) {
  const auto sandbox = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  co_await sandbox->resume(time_to_live_in(call, fields, /*is_required=*/false), call.exchange.cancellation());
  co_return json_reply(sandbox_json(*sandbox));
}

}  // namespace

Json sandbox_json(const LongLivedSandbox& sandbox) {
  const Template& spec = sandbox.spec();
  const Limits limits = sandbox.limits();
  const SocksProxy& proxy = sandbox.options().network.proxy;
  return {{"id", sandbox.identity().id},
          {"tenant", sandbox.options().payer.tenant},
          {"template", spec.name},
          {"backend", spec.backend},
          {"placement", name_of(sandbox.identity().placement)},
          {"state", sandbox.is_paused() ? "paused" : "running"},
          {"waits_for_memory", sandbox.is_stalled()},
          {"checkpointed", sandbox.is_checkpointed()},
          {"processes_lost_at", sandbox.processes_lost() ? Json(timestamp(*sandbox.processes_lost())) : Json()},
          {"labels", sandbox.options().payer.labels},
          {"started_at", timestamp(sandbox.identity().started)},
          {"expires_at", timestamp(sandbox.expires())},
          {"work_folder", spec.work_folder},
          {"cpu", limits.cpu},
          {"memory_mib", limits.memory_bytes / kMiB},
          {"disk_mib", limits.disk_bytes / kMiB},
          {"network", describe_network(sandbox)},
          {"network_denied", denials_json(sandbox.denials())},
          {"proxy", proxy.is_set() ? Json(proxy.address()) : Json()},
          {"https_ports", sandbox.options().https_ports},
          {"public_ports", sandbox.options().has_public_ports},
          {"volumes", volume_mounts_json(sandbox.options().volumes)},
          {"warm", sandbox.identity().was_warm},
          {"cost_usd", sandbox.cost_usd()}};
}

std::vector<Route> lifecycle_routes() {
  return {{"POST", "/v1/sandboxes", create_sandbox},  {"GET", "/v1/sandboxes", list_sandboxes, Route::query},
          {"GET", "/v1/sandboxes/*", get_sandbox},    {"DELETE", "/v1/sandboxes/*", delete_sandbox},
          {"POST", "/v1/sandboxes/*/extend", extend}, {"POST", "/v1/sandboxes/*/pause", pause_sandbox},
          {"POST", "/v1/sandboxes/*/resume", resume}};
}

}  // namespace sandfleet
