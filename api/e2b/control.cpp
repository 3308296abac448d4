#include "api/e2b/control.hpp"

#include <fmt/core.h>

#include <cmath>

#include "api/common/builds.hpp"
#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/common/volume_fields.hpp"
#include "api/e2b/services.hpp"
#include "async/pacing.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;
using std::chrono::seconds;

Json listed_json(const LongLivedSandbox& sandbox) {
  const Limits limits = sandbox.limits();
  return {{"templateID", sandbox.options().template_name},
          {"alias", sandbox.options().template_name},
          {"sandboxID", sandbox.identity().id},
          {"clientID", "sandfleet"},
          {"envdVersion", kEnvdVersion},
          {"startedAt", timestamp(sandbox.identity().started)},
          {"endAt", timestamp(sandbox.expires())},
          {"cpuCount", cpu_count_of(limits)},
          {"memoryMB", limits.memory_bytes / kMiB},
          {"diskSizeMB", limits.disk_bytes / kMiB},
          {"state", sandbox.is_paused() ? "paused" : "running"},
          {"metadata", sandbox.options().payer.labels},
          {"volumeMounts", volume_mounts_json(sandbox.options().volumes)}};
}

HttpResponse detail_reply(const Call& call, const std::shared_ptr<LongLivedSandbox>& sandbox, int status) {
  return {.status = status, .body = to_text(detail_json(call, sandbox))};
}

Duration timeout_in(Call& call, Fields& fields, Duration usual) {
  const std::optional<int> given = fields.integer("timeout", 0, INT32_MAX);
  const Duration timeout = given ? seconds(*given) : std::min(usual, call.api.sandboxes.usual_time_to_live());
  call.api.sandboxes.check_time_to_live(timeout);
  return timeout;
}

Task<HttpResponse> create_sandbox(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  Fields auto_resume = fields.object("autoResume");
  SandboxOptions options{
      .template_name = without_usual_tag(fields.required("templateID")),
      .payer = {.tenant = call.caller.tenant, .labels = fields.labels("metadata")},
      .env = fields.environment("envVars"),
      .time_to_live = timeout_in(call, fields, seconds(call.exchange.path().starts_with("/v2") ? 300 : 15)),
      .pauses_on_expiry = fields.flag("autoPause").value_or(false),
      .pauses_without_memory = fields.flag("autoPauseMemory") == false,
      .resumes_on_use = auto_resume.flag("enabled").value_or(false),
      .idempotency_key = std::string(call.exchange.header("Idempotency-Key"))};
  options.env.insert({{"E2B_SANDBOX", "true"}, {"E2B_TEMPLATE_ID", options.template_name}});
  std::ignore = fields.flag("secure");  // The reply has a token in any case, and the SDKs send the one that they get.
  if (fields.has("mcp"))
    throw InvalidField("mcp", "is not supported by sandfleet: sandboxes have no MCP gateway", RefusalCode::unsupported);
  Fields network = fields.object("network");
  options.has_public_ports = network.flag("allowPublicTraffic").value_or(false);
  options.host_header = network.host("maskRequestHost");
  options.https_ports = https_ports_in(network);
  options.network = network_in(network, fields.flag("allow_internet_access"));
  options.volumes = volume_mounts_in(fields, "volumeMounts");
  auto_resume.refuse_the_rest_if_set();
  fields.refuse_the_rest_if_set();
  const SnapshotStart from{look_up_own(call, options.template_name)};  // To E2B a snapshot is one more template.
  const auto sandbox = co_await call.api.sandboxes.create(std::move(options), call.exchange.cancellation(), from);
  co_return detail_reply(call, sandbox, 201);
}

Task<HttpResponse> connect_sandbox(Call& call) {
  const auto sandbox = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  const Duration timeout = timeout_in(call, fields, seconds(300));
  const bool reboots = fields.flag("memory") == false;
  fields.refuse_the_rest_if_set();
  if (reboots && sandbox->is_paused() && !sandbox->is_only_idle()) co_await sandbox->pause_without_memory();
  const bool has_resumed = co_await sandbox->resume(timeout, call.exchange.cancellation());
  co_return detail_reply(call, sandbox, has_resumed ? 201 : 200);
}

Task<HttpResponse> get_info(Call& call) { co_return detail_reply(call, call.named_sandbox(), 200); }

Task<HttpResponse> set_timeout(Call& call) {
  const auto sandbox = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  require(fields.has("timeout"), "timeout", "is required");
  const Duration timeout = timeout_in(call, fields, {});
  fields.refuse_the_rest_if_set();
  // The reply cannot say that the sandbox got less time than was asked for, so too long a timeout is refused.
  if (timeout > sandbox->life_left()) {
    throw InvalidField("timeout", fmt::format("must be at most {}, which is what is left of the sandbox's longest life",
                                              std::chrono::floor<seconds>(sandbox->life_left()).count()));
  }
  sandbox->set_time_to_live(timeout);
  co_await sandbox->commit();
  co_return no_content();
}

// Unlike a new timeout, it never brings the end forward.
Task<HttpResponse> refresh(Call& call) {
  const auto sandbox = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  const Duration duration = seconds(std::max(15, fields.integer("duration", 0, 3600).value_or(0)));
  fields.refuse_the_rest_if_set();
  if (call.api.clock.wall_time() + duration > sandbox->expires()) sandbox->set_time_to_live(duration);
  co_await sandbox->commit();
  co_return no_content();
}

Task<HttpResponse> delete_sandbox(Call& call) {
  const auto sandbox = call.named_sandbox();
  co_await sandbox->delete_for_client();
  co_return no_content();
}

Task<HttpResponse> pause_sandbox(Call& call) {
  const auto sandbox = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  // A sandbox that is paused already keeps what it has.
  const bool keeps_memory = fields.flag("memory") != false || (sandbox->is_paused() && !sandbox->is_only_idle());
  fields.refuse_the_rest_if_set();
  Task<bool> pausing = keeps_memory ? sandbox->pause() : sandbox->pause_without_memory();
  const bool has_paused = co_await std::move(pausing);
  if (!has_paused) throw Refused(RefusalCode::sandbox_paused, "the sandbox is paused already");
  co_return no_content();
}

std::optional<bool> is_paused_in(Query& parameters) {
  std::string states;
  for (const std::string& state : parameters.all("state")) states += "," + state;
  if (states == ",running" || states == ",paused") return states == ",paused";
  require(states.empty() || states == ",running,paused" || states == ",paused,running", "state",
          "must be running or paused");
  return std::nullopt;
}

Task<HttpResponse> list_sandboxes(Call& call) {
  Query parameters(call.exchange.query());
  const bool is_paged = call.exchange.path().starts_with("/v2");
  SandboxQuery query{
      .is_paused = is_paged ? is_paused_in(parameters) : false,
      .template_name = parameters.text("template"),
      .after = parameters.integer("nextToken", 0, INT64_MAX),
      .limit = is_paged ? static_cast<std::size_t>(parameters.integer("limit", 1, 100).value_or(100)) : SIZE_MAX};
  // The SDKs percent-encode the metadata's names and values three times.
  const Query metadata(parameters.text("metadata").value_or(""));
  for (const auto& [name, value] : metadata.rest()) query.labels[percent_decoded(name)] = percent_decoded(value);
  const std::string order = parameters.text("order").value_or("desc");
  require(order == "asc" || order == "desc", "order", "must be asc or desc");
  query.is_oldest_first = order == "asc";
  if (const auto from = parameters.text("startedAfter")) {
    const std::optional<Period> moment = Calendar().parse(*from);
    if (!moment) throw InvalidField("startedAfter", "must be a time such as 2026-03-01T14:30:00Z");
    query.started_from = moment->start;
  }
  parameters.refuse_the_rest();

  const SandboxPage page = call.api.sandboxes.list(query, call.caller);
  Json listed = Json::array();
  Pacer pacer;
  for (const auto& sandbox : page.sandboxes) {
    if (sandbox->ending()) continue;  // The sandbox ended while this loop waited for a turn.
    const std::size_t weight = json_weight(listed.emplace_back(listed_json(*sandbox)));
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  HttpResponse response = co_await large_json_reply(call.exchange, std::move(listed));
  if (page.next) response.headers.emplace_back("X-Next-Token", std::to_string(*page.next));
  co_return response;
}

}  // namespace

int cpu_count_of(const Limits& limits) { return static_cast<int>(std::ceil(limits.cpu)); }

Json detail_json(const Call& call, const std::shared_ptr<LongLivedSandbox>& sandbox) {
  const std::string token = call.api.tokens.issue(sandbox, call.caller.key_id);
  Json detail = listed_json(*sandbox);
  // Without a domain, a client that lacks E2B_SANDBOX_URL would send its code and token to the public cloud.
  detail["domain"] = call.api.sandbox_domain.name + call.api.sandbox_domain.port;
  detail["envdAccessToken"] = token;
  detail["trafficAccessToken"] = token;
  detail["allowInternetAccess"] = !sandbox->spec().network.empty() && !sandbox->options().network.is_off();
  detail["network"] = network_json(sandbox->options());
  detail["lifecycle"] = {{"onTimeout", sandbox->options().pauses_on_expiry ? "pause" : "kill"},
                         {"autoResume", sandbox->options().resumes_on_use}};
  return detail;
}

std::vector<Route> control_routes() {
  std::vector<Route> routes{{"POST", "/v2/sandboxes", create_sandbox},
                            {"POST", "/sandboxes", create_sandbox},
                            {"GET", "/v2/sandboxes", list_sandboxes},
                            {"GET", "/sandboxes", list_sandboxes},
                            {"GET", "/sandboxes/*", get_info},
                            {"DELETE", "/sandboxes/*", delete_sandbox},
                            {"POST", "/v2/sandboxes/*/connect", connect_sandbox},
                            {"POST", "/sandboxes/*/connect", connect_sandbox},
                            {"POST", "/sandboxes/*/timeout", set_timeout},
                            {"POST", "/sandboxes/*/pause", pause_sandbox},
                            {"POST", "/sandboxes/*/resume", connect_sandbox},
                            {"POST", "/sandboxes/*/refreshes", refresh}};
  // These come first, as /sandboxes/metrics would pass for a sandbox.
  for (const auto& part : {build_routes(), history_routes(), network_routes(), snapshot_routes(), template_routes()})
    routes.insert(routes.begin(), part.begin(), part.end());
  return routes;
}

}  // namespace sandfleet::e2b
