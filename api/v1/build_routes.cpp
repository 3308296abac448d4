#include "api/v1/build_routes.hpp"

#include "api/common/builds.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "async/pacing.hpp"
#include "core/timestamp.hpp"
#include "services/builds/build_service.hpp"
#include "services/builds/template_tags.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostLogLines = 1000;

BuildStep take_step(Fields& fields) {
  const auto text = [&fields](const char* name) { return fields.text(name).value_or(""); };
  if (fields.has("run")) return RunStep{text("run"), text("user")};
  if (fields.has("archive"))
    return CopyStep{text("archive"), fields.text("from").value_or("."), fields.required("to"), text("user"),
                    text("mode")};
  if (fields.has("work_folder")) return FolderStep{text("work_folder")};
  if (fields.has("user")) return UserStep{text("user")};
  require(fields.has("env"), "steps", "each must have run, archive, env, work_folder or user");
  const Environment variables = fields.environment("env");
  return EnvStep{{variables.begin(), variables.end()}};
}

BuildPlan take_plan(Fields& fields) {
  BuildPlan plan{.image = fields.text("image").value_or(""),
                 .base_template = fields.text("template").value_or(""),
                 .registry_user = fields.text("registry_user").value_or(""),
                 .registry_password = fields.text("registry_password").value_or(""),
                 .command = {fields.text("start").value_or(""), fields.text("ready").value_or("")}};
  for (Fields& step : fields.objects("steps")) {
    plan.steps.push_back(take_step(step));
    step.refuse_the_rest();
  }
  return plan;
}

Json build_json(const TemplateBuild& build, std::size_t first_line) {
  Json log = Json::array();
  for (const BuildLog::Line& line : build.log.lines(first_line, kMostLogLines)) log.push_back(line.text);
  return {{"id", build.id},
          {"name", build.request.target.name},
          {"tags", build.request.target.tags},
          {"state", name_of(build.state)},
          {"error", build.state == BuildState::error ? Json(build.error) : Json()},
          {"step", build.step},
          {"created_at", timestamp(build.created)},
          {"log", std::move(log)}};
}

Task<HttpResponse> post_build(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  require(!fields.has("disk_mib"), "disk_mib", "is for a sandbox to ask for");
  BuildRequest request{.target = parse_tagged_name(fields.required("name"), fields.list("tags")),
                       .tenant = call.caller.tenant,
                       .size = own_size_in(fields)};
  BuildPlan plan = take_plan(fields);
  fields.refuse_the_rest();
  const auto build = call.api.builds.open(std::move(request));
  call.api.builds.set_plan(*build, std::move(plan));
  co_return json_reply(build_json(*build, 0), 202);
}

Task<HttpResponse> put_archive(Call& call) {
  Query(call.exchange.query()).refuse_the_rest();
  const BuildService::Builds builds{call.api.builds.find(call.segments.at(0), call.caller)};
  co_await receive_archive(call, builds, call.segments.at(1));
  co_return no_content();
}

Task<HttpResponse> get_build(Call& call) {
  Query parameters(call.exchange.query());
  const std::int64_t first_line = parameters.integer("from_line", 0, INT32_MAX).value_or(0);
  parameters.refuse_the_rest();
  Json reply = build_json(*call.api.builds.find(call.segments.at(0), call.caller), first_line);
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> cancel_build(Call& call) {
  call.api.builds.cancel(*call.api.builds.find(call.segments.at(0), call.caller), "it was cancelled");
  co_return no_content();
}

Json built_template_json(const SnapshotRecord& record) {
  const Limits limits = record.as_template.size.applied_to(record.spec.limits);
  return {{"name", record.name},
          {"tags", record.as_template.tags},
          {"build", record.as_template.build},
          {"extends", record.spec.name},
          {"built_at", timestamp(record.taken)},
          {"cpu", limits.cpu},
          {"memory_mib", limits.memory_bytes / kMiB},
          {"memory", record.memory_bytes > 0},
          {"disk_bytes", record.disk_bytes}};
}

Task<HttpResponse> list_built_templates(Call& call) {
  Query parameters(call.exchange.query());
  const Caller viewer = narrowed_to(call.caller, parameters.text("tenant"));
  const auto builds = call.api.snapshots.templates_of(viewer.tenant, parameters.text("name"));
  parameters.refuse_the_rest();
  Json reply{{"templates", Json::array()}};
  Pacer pacer;
  for (const auto& build : builds) {
    const std::size_t weight = json_weight(reply["templates"].emplace_back(built_template_json(build->record)));
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> tag_template(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const auto build = find_own_template(call, percent_decoded(call.segments.at(0)));
  require(fields.has("tags"), "tags", "is required");
  const std::set<std::string> tags = parse_tagged_name(build->record.name, fields.list("tags")).tags;
  fields.refuse_the_rest();
  co_await give_tags(call.api.snapshots, build, tags);
  co_return json_reply(built_template_json(build->record));
}

Task<HttpResponse> delete_built_template(Call& call) {
  Query parameters(call.exchange.query());
  const Caller owner = narrowed_to(call.caller, parameters.text("tenant"));
  parameters.refuse_the_rest();
  const std::string text = percent_decoded(call.segments.at(0));
  const TaggedName named = parse_tagged_name(text);
  const auto tags = text == named.name ? std::nullopt : std::optional(named.tags);
  co_await call.api.builds.remove_template(owner.tenant, named.name, tags);
  co_return no_content();
}

}  // namespace

std::vector<Route> build_routes() {
  return {{"POST", "/v1/builds", post_build},
          {"PUT", "/v1/builds/*/archives/*", put_archive, Route::upload},
          {"GET", "/v1/builds/*", get_build, Route::query},
          {"DELETE", "/v1/builds/*", cancel_build},
          {"GET", "/v1/templates", list_built_templates, Route::query},
          {"POST", "/v1/templates/*/tags", tag_template},
          {"DELETE", "/v1/templates/*", delete_built_template, Route::query}};
}

}  // namespace sandfleet
