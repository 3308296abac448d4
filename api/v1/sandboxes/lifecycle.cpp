#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/v1/run_reply.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "async/pacing.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Json sandbox_json(const LongLivedSandbox& lease) {
  const Template& spec = lease.spec();
  return {{"id", lease.identity().id},
          {"tenant", lease.options().payer.tenant},
          {"template", spec.name},
          {"backend", spec.backend},
          {"placement", name_of(lease.identity().placement)},
          {"state", lease.is_paused() ? "paused" : "running"},
          {"waits_for_memory", lease.is_stalled()},
          {"labels", lease.options().payer.labels},
          {"started_at", timestamp(lease.identity().started)},
          {"expires_at", timestamp(lease.expires())},
          {"work_folder", spec.work_folder},
          {"cpu", spec.limits.cpu},
          {"memory_mib", spec.limits.memory_bytes / kMiB},
          {"disk_mib", spec.limits.disk_bytes / kMiB},
          {"network", spec.network.empty() ? "none" : fmt::format("{}", fmt::join(spec.network, ", "))},
          {"network_denied", denials_json(lease.denials())},
          {"warm", lease.identity().was_warm},
          {"cost_usd", lease.cost_usd()}};
}

Task<HttpResponse> create_sandbox(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  SandboxOptions terms{.template_name = fields.text("template").value_or("workspace"),
                       .payer = {.tenant = call.caller.tenant, .labels = fields.labels("labels")},
                       .env = fields.environment("env")};
  terms.time_to_live = fields.seconds("ttl_s").value_or(call.api.leases.usual_time_to_live());
  const std::string on_expiry = fields.text("on_expiry").value_or("delete");
  require(on_expiry == "delete" || on_expiry == "pause", "on_expiry", R"(must be "delete" or "pause")");
  terms.idempotency_key = call.exchange.header("Idempotency-Key");
  terms.pauses_on_expiry = on_expiry == "pause";
  terms.resumes_on_use = fields.flag("auto_resume").value_or(false);
  fields.refuse_the_rest();
  const auto lease = co_await call.api.leases.create(std::move(terms), call.exchange.cancellation());
  co_return json_reply(sandbox_json(*lease), 201);
}

// A caller who sees only that tenant's sandboxes, if one is named.
Caller narrowed_to(const Caller& caller, const std::optional<std::string>& tenant) {
  if (!tenant) return caller;
  if (!caller.sees_all() && *tenant != caller.tenant)
    throw Refused(RefusalCode::forbidden, "tenant: only an admin key may list another tenant's sandboxes");
  return {.key_id = caller.key_id, .tenant = *tenant, .role = Role::run};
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

  const SandboxPage page = call.api.leases.list(query, viewer);
  Json reply{{"sandboxes", Json::array()}, {"next", page.next ? Json(std::to_string(*page.next)) : Json()}};
  Pacer pacer;
  for (const auto& lease : page.sandboxes) {
    if (lease->ending()) continue;  // Since an earlier turn.
    const std::size_t weight = json_weight(reply["sandboxes"].emplace_back(sandbox_json(*lease)));
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> get_sandbox(Call& call) { co_return json_reply(sandbox_json(*call.named_sandbox())); }

Task<HttpResponse> end(Call& call) {
  call.named_sandbox()->end(EndReason::deleted);
  co_return no_content();
}

Duration time_to_live_in(Call& call, Fields& fields, bool is_required) {
  require(!is_required || fields.has("ttl_s"), "ttl_s", "is required");
  const Duration time = fields.seconds("ttl_s").value_or(call.api.leases.usual_time_to_live());
  fields.refuse_the_rest();
  call.api.leases.check_time_to_live(time);
  return time;
}

Task<HttpResponse> extend(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const auto lease = call.named_sandbox();
  lease->set_time_to_live(time_to_live_in(call, fields, /*is_required=*/true));
  co_return json_reply(sandbox_json(*lease));
}

Task<HttpResponse> freeze(Call& call) {
  const auto lease = call.named_sandbox();
  const Fields fields = co_await read_fields(call.exchange);
  fields.refuse_the_rest();
  co_await lease->pause();
  co_return json_reply(sandbox_json(*lease));
}

Task<HttpResponse> resume(Call& call) {
  const auto lease = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  co_await lease->resume(time_to_live_in(call, fields, /*is_required=*/false));
  co_return json_reply(sandbox_json(*lease));
}

}  // namespace

std::vector<Route> lifecycle_routes() {
  return {{"POST", "/v1/sandboxes", create_sandbox},  {"GET", "/v1/sandboxes", list_sandboxes, Route::query},
          {"GET", "/v1/sandboxes/*", get_sandbox},    {"DELETE", "/v1/sandboxes/*", end},
          {"POST", "/v1/sandboxes/*/extend", extend}, {"POST", "/v1/sandboxes/*/pause", freeze},
          {"POST", "/v1/sandboxes/*/resume", resume}};
}

}  // namespace sandfleet
