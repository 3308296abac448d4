// The config's templates as E2B's. A template's name is its id too.
#include <fmt/core.h>

#include <set>

#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/e2b/control.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

// Null unless the caller may use it.
const Template* find_usable(const Call& call, const std::string& name) {
  const OrRefusal<const Template*> spec = call.api.scheduler.find_template(call.api.sandboxes.resolve_alias(name));
  const auto& allowed = call.api.scheduler.tenants().limits_of(call.caller.tenant).templates;
  return spec && (!allowed || std::ranges::count(*allowed, (*spec)->name) > 0) ? *spec : nullptr;
}

std::string name_in(const Call& call) { return without_usual_tag(percent_decoded(call.segments.at(0))); }

// E2B's clients require the fields about builds, which a template of the config does not have.
Json template_json(const Call& call, const Template& spec) {
  std::vector<std::string> names{spec.name};
  for (const auto& [alias, name] : call.api.sandboxes.aliases()) {
    if (alias != spec.name && call.api.sandboxes.resolve_alias(alias) == spec.name) names.push_back(alias);
  }
  const Limits& limits = spec.limits;
  return {{"templateID", spec.name},
          {"aliases", names},
          {"names", names},
          {"public", false},
          {"cpuCount", cpu_count_of(limits)},
          {"memoryMB", limits.memory_bytes / kMiB},
          {"diskSizeMB", (spec.storage == Storage::memory ? limits.disk_bytes : limits.on_disk_bytes) / kMiB},
          {"envdVersion", kEnvdVersion},
          {"buildID", "00000000-0000-0000-0000-000000000000"},
          {"buildStatus", "ready"},
          {"buildCount", 0},
          {"builds", Json::array()},
          {"spawnCount", 0},
          {"createdAt", timestamp(WallTime())},
          {"updatedAt", timestamp(WallTime())},
          {"lastSpawnedAt", nullptr},
          {"createdBy", nullptr}};
}

Task<HttpResponse> list_templates(Call& call) {
  std::set<std::string> names;
  for (const PoolStatus& pool : call.api.scheduler.pools()) names.insert(pool.template_name);
  Json listed = Json::array();
  for (const std::string& name : names) {
    if (const Template* spec = find_usable(call, name)) listed.push_back(template_json(call, *spec));
  }
  co_return co_await large_json_reply(call.exchange, std::move(listed));
}

// Serves for an alias too, whose reply has two of a template's fields.
Task<HttpResponse> get_template(Call& call) {
  const std::string name = name_in(call);
  HttpResponse response;
  if (const Template* spec = find_usable(call, name)) {
    response.body = to_text(template_json(call, *spec));
  } else if (const auto snapshot = call.api.snapshots.look_up(name, call.caller)) {
    Json json = template_json(call, snapshot->record.spec);
    json["templateID"] = snapshot->record.id;
    json["names"] = json["aliases"] = Json::array({name});
    response.body = to_text(json);
  } else {
    throw Refused(RefusalCode::not_found, fmt::format("the template {:.100} was not found", name));
  }
  co_return response;
}

Task<HttpResponse> delete_template(Call& call) {
  const std::string name = name_in(call);
  if (find_usable(call, name) != nullptr)
    throw Refused(RefusalCode::forbidden,
                  fmt::format("template {} is the operator's, and cannot be deleted here", name));
  co_await call.api.snapshots.remove(name, call.caller);
  co_return no_content();
}

}  // namespace

std::string without_usual_tag(std::string_view name) {
  constexpr std::string_view kUsualTag = ":default";
  if (name.ends_with(kUsualTag)) name.remove_suffix(kUsualTag.size());
  return std::string(name);
}

std::vector<Route> template_routes() {
  return {{"GET", "/templates", list_templates},
          {"GET", "/v2/templates", list_templates},
          {"GET", "/templates/*", get_template},
          {"GET", "/templates/aliases/*", get_template},
          {"DELETE", "/templates/*", delete_template}};
}

}  // namespace sandfleet::e2b
