// The routes of the SDKs' `Template.build`.
#include "api/common/builds.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <regex>

#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/e2b/control.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "services/builds/build_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMostLinesInReply = 100;

Task<HttpResponse> open_build(Call& call) {
  call.count_request();
  Fields fields = co_await read_fields(call.exchange);
  const std::optional<std::string> alias = fields.text("alias");
  const std::string name = fields.text("name").value_or(alias.value_or(""));
  BuildRequest request{.target = parse_tagged_name(name, fields.list("tags")),
                       .tenant = call.caller.tenant,
                       .lowered_up_to = {.cpu = 2, .memory_bytes = kGiB},
                       .least_disk_bytes = fields.integer("minFreeDiskMb", 0, INT32_MAX).value_or(0) * kMiB};
  request.size.cpu = fields.integer("cpuCount", 1, 1024);
  if (const auto mib = fields.integer("memoryMB", 8, INT32_MAX)) request.size.memory_bytes = *mib * kMiB;
  fields.refuse_the_rest_if_set();
  const auto build = call.api.builds.open(std::move(request));
  const TaggedName& target = build->request.target;
  const Json reply{{"templateID", target.name}, {"buildID", build->id},
                   {"public", false},           {"names", Json::array({target.name})},
                   {"tags", target.tags},       {"aliases", Json::array({target.name})}};
  HttpResponse response{.status = 202, .body = to_text(reply)};
  co_return response;
}

// The SDKs send no key with an upload, so the link has a secret of the build's.
Task<HttpResponse> give_upload_link(Call& call) {
  require(is_plain_name(call.segments.at(1)), "hash", "has up to 64 letters and digits");
  const BuildService::Builds builds = call.api.builds.waiting_builds(call.caller.tenant, call.segments.at(0));
  if (builds.empty()) throw Refused(RefusalCode::not_found, "no build of that template waits for files");
  const bool has_tls = call.api.has_tls || call.exchange.header("X-Forwarded-Proto") == "https";
  const std::string url =
      fmt::format("{}://{}/templates/uploads/{}/{}/{}", has_tls ? "https" : "http", call.exchange.header("Host"),
                  builds.front()->id, builds.front()->upload_secret, call.segments.at(1));
  HttpResponse response{.status = 201, .body = to_text({{"present", false}, {"url", url}})};
  co_return response;
}

Task<HttpResponse> upload_archive(Call& call) {
  const auto build = call.api.builds.find_by_secret(
      call.segments.at(0), [&call](const std::string& secret) { return is_secret(call.segments.at(1), secret); });
  // The SDKs do not say which build an archive is for. They name it by a hash of its files, so it suits any.
  const BuildService::Builds builds = call.api.builds.waiting_builds(build->request.tenant, build->request.target.name);
  co_await receive_archive(call, builds, call.segments.at(2));
  co_return HttpResponse();
}

// The SDK has put the files that match a pattern in the archive, so the folder above the pattern is what to copy.
std::string source_without_pattern(const std::string& source) {
  const std::size_t pattern = source.find_first_of("*?[{");
  if (pattern == std::string::npos) return source;
  const std::size_t slash = source.rfind('/', pattern);
  return slash == std::string::npos ? "." : source.substr(0, slash);
}

BuildStep step_in(Fields& fields) {
  const std::string type = boost::to_upper_copy(fields.required("type"));
  std::vector<std::string> args = fields.list("args");
  const std::size_t count = args.size();
  args.resize(std::max<std::size_t>(count, 4));
  if (type == "RUN") return RunStep{args[0], args[1]};
  if (type == "WORKDIR") return FolderStep{args[0]};
  if (type == "USER") return UserStep{args[0]};
  if (type == "COPY" || type == "ADD")
    return CopyStep{fields.required("filesHash"), source_without_pattern(args[0]), args[1], args[2], args[3]};
  require(type == "ENV" || type == "ARG", "type", "must be RUN, COPY, ENV, WORKDIR or USER");
  require(count % 2 == 0, "args", "must have a value for each variable");
  EnvStep step;
  for (std::size_t at = 0; at < count; at += 2) step.variables.emplace_back(args[at], args[at + 1]);
  return step;
}

void read_login(Fields login, BuildPlan& plan) {
  const std::optional<std::string> type = login.text("type");
  if (!type) return;
  if (type == "aws") {
    plan.aws_keys = {login.required("awsAccessKeyId"), login.required("awsSecretAccessKey"),
                     login.required("awsRegion")};
    return;
  }
  plan.registry_user = type == "gcp" ? "_json_key" : login.required("username");
  plan.registry_password = login.required(type == "gcp" ? "serviceAccountJson" : "password");
}

// The SDKs' `waitForPort` runs `ss`, which E2B installs in every image. Few have it otherwise.
std::string without_ss(const std::string& ready) {
  static const std::regex wait_for_port(
      R"re(\[ -n "\$\(ss -Htuln sport = :(\d{1,5})\)" \]|ss -tuln \| grep :(\d{1,5}))re");
  std::smatch parts;
  if (ready.size() > 100 || !std::regex_match(ready, parts, wait_for_port)) return ready;
  return fmt::format("grep -qsE ':{:04X} 0+:0000 0[7A]' /proc/net/tcp* /proc/net/udp*",
                     std::stoi(parts.str(1) + parts.str(2)));
}

// Nothing is cached, so `force` and the like change nothing.
BuildPlan plan_in(Fields& fields) {
  BuildPlan plan{.image = fields.text("fromImage").value_or(""),
                 .base_template = without_usual_tag(fields.text("fromTemplate").value_or("")),
                 .command = {fields.text("startCmd").value_or(""), without_ss(fields.text("readyCmd").value_or(""))}};
  read_login(fields.object("fromImageRegistry"), plan);
  for (Fields& step : fields.objects("steps")) plan.steps.push_back(step_in(step));
  std::ignore = fields.flag("force");
  fields.refuse_the_rest_if_set();
  return plan;
}

Task<HttpResponse> start_build(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const auto build = call.api.builds.find(call.segments.at(1), call.caller);
  BuildPlan plan;
  try {
    plan = plan_in(fields);
    for (const std::string& hash : plan.archives())
      require(build->plan || build->has_ended() || build->archives.contains(hash), "filesHash", "has had no upload");
  } catch (const Refused& refused) {
    if (!build->plan) call.api.builds.cancel(*build, refused.what());
    throw;
  }
  call.api.builds.set_plan(*build, std::move(plan));
  HttpResponse response{.status = 202};
  co_return response;
}

Json log_json(std::span<const BuildLog::Line> lines) {
  Json entries = Json::array();
  for (const BuildLog::Line& line : lines)
    entries.push_back({{"timestamp", timestamp(line.at)}, {"message", line.text}, {"level", "info"}});
  return entries;
}

// The SDKs point their error at the line of the user's program that made this step.
std::string name_of_step(const TemplateBuild& build) {
  if (build.step == 0) return "base";
  return build.step > build.steps ? "finalize" : std::to_string(build.step);
}

Task<HttpResponse> get_build_status(Call& call) {
  Query parameters(call.exchange.query());
  const std::int64_t first = parameters.integer("logsOffset", 0, INT32_MAX).value_or(0);
  const std::int64_t most = parameters.integer("limit", 0, kMostLinesInReply).value_or(kMostLinesInReply);
  const std::string& id = call.segments.at(1);
  Json reply{{"templateID", call.segments.at(0)},
             {"buildID", id},
             {"status", "ready"},
             {"logs", Json::array()},
             {"logEntries", Json::array()}};
  const auto stored = call.api.snapshots.look_up(call.segments.at(0) + ':' + id, call.caller);
  // A template outlasts its build's log.
  if (!stored || call.api.builds.look_up(id, call.caller)) {
    const auto build = call.api.builds.find(id, call.caller);
    reply["status"] = name_of(build->state);
    reply["logEntries"] = log_json(build->log.lines(first, most));
    if (build->state == BuildState::error)
      reply["reason"] = {{"message", build->error}, {"step", name_of_step(*build)}};
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> get_build_log(Call& call) {
  Query parameters(call.exchange.query());
  const auto build = call.api.builds.find(call.segments.at(1), call.caller);
  const bool is_backward = parameters.text("direction") == "backward";
  const auto most =
      static_cast<std::size_t>(parameters.integer("limit", 0, kMostLinesInReply).value_or(kMostLinesInReply));
  std::span<const BuildLog::Line> lines = build->log.lines(0, SIZE_MAX);
  if (const auto cursor = parameters.integer("cursor", 0, INT64_MAX / 1000)) {
    const WallTime at(std::chrono::milliseconds(*cursor + (is_backward ? 1 : 0)));
    const auto split = std::ranges::find_if(lines, [at](const BuildLog::Line& line) { return line.at >= at; });
    lines = is_backward ? std::span(lines.begin(), split) : std::span(split, lines.end());
  }
  const std::size_t count = std::min(most, lines.size());
  Json reply{{"logs", log_json(is_backward ? lines.last(count) : lines.first(count))}};
  if (is_backward) std::reverse(reply["logs"].begin(), reply["logs"].end());
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

}  // namespace

std::vector<Route> build_routes() {
  return {{"POST", "/v3/templates", open_build},
          {"GET", "/templates/*/files/*", give_upload_link},
          {"PUT", "/templates/uploads/*/*/*", upload_archive, Route::upload, Route::no_key},
          {"POST", "/v2/templates/*/builds/*", start_build},
          {"GET", "/templates/*/builds/*/status", get_build_status},
          {"GET", "/templates/*/builds/*/logs", get_build_log}};
}

}  // namespace sandfleet::e2b
