// The config's templates and the tenant's own as E2B's. A template's name is its id too.
#include <fmt/core.h>

#include <set>

#include "api/common/builds.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/e2b/control.hpp"
#include "async/pacing.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "scheduler/scheduler.hpp"
#include "services/builds/build_service.hpp"
#include "services/builds/template_tags.hpp"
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

Json size_json(const Template& spec, const Limits& limits) {
  return {{"cpuCount", cpu_count_of(limits)},
          {"memoryMB", limits.memory_bytes / kMiB},
          {"diskSizeMB", (spec.storage == Storage::memory ? limits.disk_bytes : limits.on_disk_bytes) / kMiB},
          {"envdVersion", kEnvdVersion}};
}

// E2B's clients require the fields about builds, which a template of the config does not have.
Json template_json(const std::string& id, const std::vector<std::string>& names, Json size, WallTime created) {
  size.update({{"templateID", id},
               {"aliases", names},
               {"names", names},
               {"public", false},
               {"buildID", "00000000-0000-0000-0000-000000000000"},
               {"buildStatus", "ready"},
               {"buildCount", 0},
               {"builds", Json::array()},
               {"spawnCount", 0},
               {"createdAt", timestamp(created)},
               {"updatedAt", timestamp(created)},
               {"lastSpawnedAt", nullptr},
               {"createdBy", nullptr}});
  return size;
}

Json operators_json(const Call& call, const Template& spec) {
  std::vector<std::string> names{spec.name};
  for (const auto& [alias, name] : call.api.sandboxes.aliases()) {
    if (alias != spec.name && call.api.sandboxes.resolve_alias(alias) == spec.name) names.push_back(alias);
  }
  return template_json(spec.name, names, size_json(spec, spec.limits), WallTime());
}

Json size_json(const SnapshotRecord& record) {
  return size_json(record.spec, record.as_template.size.applied_to(record.spec.limits));
}

// `builds` are those of one name, the newest first.
Json tenants_json(const std::vector<std::shared_ptr<const Snapshot>>& builds) {
  const SnapshotRecord& newest = builds.front()->record;
  Json json = template_json(newest.name, {newest.name}, size_json(newest), builds.back()->record.taken);
  json.update(
      {{"buildID", newest.as_template.build}, {"buildCount", builds.size()}, {"updatedAt", timestamp(newest.taken)}});
  for (const auto& build : builds) {
    const std::string taken = timestamp(build->record.taken);
    json["builds"]
        .emplace_back(size_json(build->record))
        .update({{"buildID", build->record.as_template.build},
                 {"status", "ready"},
                 {"createdAt", taken},
                 {"updatedAt", taken}});
  }
  return json;
}

Json list_operators(const Call& call) {
  std::set<std::string> names;
  for (const PoolStatus& pool : call.api.scheduler.pools()) names.insert(pool.template_name);
  Json listed = Json::array();
  for (const std::string& name : names) {
    if (const Template* spec = find_usable(call, name)) listed.push_back(operators_json(call, *spec));
  }
  return listed;
}

Task<HttpResponse> list_default_templates(Call& call) {
  co_return co_await large_json_reply(call.exchange, list_operators(call));
}

Task<HttpResponse> list_templates(Call& call) {
  Json listed = list_operators(call);
  std::map<std::string, std::vector<std::shared_ptr<const Snapshot>>> own;
  for (const auto& build : call.api.snapshots.templates_of(call.caller.tenant, std::nullopt))
    own[build->record.name].push_back(build);
  Pacer pacer;
  for (const auto& [name, builds] : own) {
    if (pacer.is_due_after(json_weight(listed.emplace_back(tenants_json(builds))))) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(listed));
}

// Serves for an alias too, whose reply has two of a template's fields.
Task<HttpResponse> get_template(Call& call) {
  const std::string name = name_in(call);
  const auto snapshot = call.api.snapshots.look_up(name, call.caller);
  const bool is_build = snapshot && snapshot->record.is_template();
  const auto builds = call.api.snapshots.templates_of(call.caller.tenant, is_build ? snapshot->record.name : name);
  Json json;
  if (const Template* spec = find_usable(call, name)) {
    json = operators_json(call, *spec);
  } else if (!builds.empty()) {
    json = tenants_json(builds);
  } else if (snapshot) {
    json = template_json(snapshot->record.id, {name}, size_json(snapshot->record), snapshot->record.taken);
  } else {
    throw Refused(RefusalCode::not_found, fmt::format("the template {:.100} was not found", name));
  }
  co_return co_await large_json_reply(call.exchange, std::move(json));
}

Task<HttpResponse> delete_template(Call& call) {
  const std::string name = name_in(call);
  const auto own = look_up_own(call, name);
  Task<> removing = own && !own->record.is_template()
                        ? call.api.snapshots.remove(name, call.caller)
                        : call.api.builds.remove_template(call.caller.tenant, name, std::nullopt);
  co_await std::move(removing);
  co_return no_content();
}

// The SDKs may send a tag as NAME:TAG.
std::set<std::string> tags_in(Fields& fields) {
  std::vector<std::string> tags = fields.list("tags");
  require(!tags.empty(), "tags", "must have a tag");
  for (std::string& tag : tags) tag.erase(0, tag.find(':', 1) + 1);
  return parse_tagged_name("any", tags).tags;
}

Task<HttpResponse> assign_tags(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const auto build = find_own_template(call, fields.required("target"));
  const std::set<std::string> tags = tags_in(fields);
  fields.refuse_the_rest_if_set();
  co_await give_tags(call.api.snapshots, build, tags);
  HttpResponse response{.status = 201, .body = to_text({{"tags", tags}, {"buildID", build->record.as_template.build}})};
  co_return response;
}

Task<HttpResponse> delete_tags(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const std::string name = fields.required("name");
  const std::optional<std::set<std::string>> tags = tags_in(fields);
  fields.refuse_the_rest_if_set();
  co_await call.api.builds.remove_template(call.caller.tenant, name, tags);
  co_return no_content();
}

Task<HttpResponse> list_tags(Call& call) {
  const std::string name = name_in(call);
  const auto builds = call.api.snapshots.templates_of(call.caller.tenant, name);
  if (builds.empty() && find_usable(call, name) == nullptr)
    throw Refused(RefusalCode::not_found, fmt::format("the template {:.100} was not found", name));
  Json listed = Json::array();
  for (const auto& build : builds) {
    const TemplateRecord& built = build->record.as_template;
    for (const std::string& tag : built.tags)
      listed.push_back({{"tag", tag}, {"buildID", built.build}, {"createdAt", timestamp(build->record.taken)}});
  }
  co_return co_await large_json_reply(call.exchange, std::move(listed));
}

}  // namespace

std::string without_usual_tag(std::string_view name) {
  const std::string usual = std::string(":") + kUsualTag;
  if (name.ends_with(usual)) name.remove_suffix(usual.size());
  return std::string(name);
}

std::vector<Route> template_routes() {
  return {{"GET", "/templates", list_templates},
          {"GET", "/v2/templates", list_templates},
          {"GET", "/default-templates", list_default_templates},
          {"GET", "/templates/*", get_template},
          {"GET", "/templates/aliases/*", get_template},
          {"GET", "/templates/*/tags", list_tags},
          {"POST", "/templates/tags", assign_tags},
          {"DELETE", "/templates/tags", delete_tags},
          {"DELETE", "/templates/*", delete_template}};
}

}  // namespace sandfleet::e2b
