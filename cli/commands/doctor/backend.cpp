// `sandfleet doctor --backend`: tries real sandboxes on one backend, through a private daemon.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/trim.hpp>
#include <thread>

#include "cli/client/client_daemon.hpp"
#include "cli/client/daemon_client.hpp"
#include "cli/commands/doctor/checks.hpp"
#include "net/blocking_call.hpp"
#include "os/environment.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

constexpr const char* kLocalTwin = " on local";

// Succeeds if the sandbox cannot reach the internet. A provider's firewall may accept a connection and then drop it, so
// only an answer counts as reaching it.
constexpr const char* kReachOut = R"sh(
command -v timeout >/dev/null || { echo the image lacks timeout; exit 1; }
for host in example.com 1.1.1.1; do
  timeout 4 bash -c 'exec 3<>/dev/tcp/$0/80 && printf "HEAD / HTTP/1.0\r\n\r\n" >&3 && read -r -u 3' $host &&
    { echo $host answered; exit 1; }
done; true)sh";

const char* version_program(Runtime runtime) {
  switch (runtime) {
    case Runtime::python:
      return "import platform; print('Python', platform.python_version())";
    case Runtime::node:
      return "console.log('Node', process.versions.node)";
    case Runtime::bash:
      return "echo bash ${BASH_VERSION%%(*}";
    case Runtime::command:
      break;
  }
  return "";
}

// The templates that name the backend. If none does, the built-in `python`, so that a key can be tried before any
// template is moved.
std::vector<Template> templates_to_try(const Config& config, const std::string& backend) {
  std::vector<Template> chosen;
  std::ranges::copy_if(config.templates, std::back_inserter(chosen), [&](const Template& spec) {
    // A built template inherits the backends of the template that it extends, but runs only on `local`.
    const bool stays_local = spec.needs_host_folders() && std::ranges::count(spec.backends, "local") > 0;
    return !stays_local && std::ranges::count(spec.backends, backend) > 0;
  });
  if (chosen.empty()) chosen.push_back(built_in_templates().front());
  for (Template& spec : chosen) spec.backends = {backend};
  return chosen;
}

Config trial_config(Config config, const std::vector<Template>& tried, const std::string& backend) {
  config.templates = tried;
  config.is_local_optional = true;
  // Each template gets a local twin, to compare the interpreters' versions. The twin has only the interpreter, because
  // the rest of the template may demand more isolation than this host gives.
  for (const Template& spec : tried) {
    Template twin{.name = spec.name + kLocalTwin};
    use_runtime(twin, spec.runtime);
    if (spec.runtime != Runtime::command) config.templates.push_back(std::move(twin));
  }
  Template probe{.name = kProbeTemplate, .backends = {backend}, .images = tried.front().images};
  probe.limits.output_bytes = 1000;
  use_runtime(probe, Runtime::bash);
  config.templates.push_back(std::move(probe));

  std::erase_if(config.clouds, [&](const CloudConfig& cloud) { return cloud.provider.name != backend; });
  if (is_billed_by_provider(backend) && config.clouds.empty()) {
    config.clouds =
        parse_config(fmt::format("backends.{} = {{}}\nplacement.committed_hosts = 1", backend), "defaults").clouds;
  }
  config.queue.wait = tried.front().start_timeout;
  return config;
}

// A Daytona key can be allowed to make sandboxes and not to delete them. Each would then be billed until its expiry.
std::optional<std::string> find_daytona_key_fault(const ProviderSettings& daytona) {
  const std::string key = boost::trim_copy(environment_variable(daytona.key_variable.c_str()).value_or(""));
  if (key.empty()) return fmt::format("the variable {} holds no key", daytona.key_variable);
  HttpReply reply;
  try {
    reply = blocking_call({.url = daytona.api_url + "/api-keys/current",
                           .headers = {"Authorization: Bearer " + key},
                           .deadline = std::chrono::seconds(20)});
  } catch (const TransportError& error) {
    return error.what();
  }
  const Json details = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (reply.status != 200 || !details.contains("permissions"))
    return fmt::format("Daytona did not list its permissions: HTTP {}", reply.status);
  const Json& granted = details["permissions"];
  for (const char* needed : {"write:sandboxes", "delete:sandboxes"}) {
    if (std::find(granted.begin(), granted.end(), needed) == granted.end())
      return fmt::format("it lacks the permission {}", needed);
  }
  return std::nullopt;
}

bool check_start(const DaemonAddress& daemon, const Template& spec) {
  const char* program = version_program(spec.runtime);
  const TrialRun there = try_run(daemon, {{"template", spec.name}, {"code", program}});
  // A command may well refuse an empty program.
  if (there.fault() && (spec.runtime != Runtime::command || there.status != "error"))
    return report_check("template " + spec.name, there.fault());
  const std::string version = spec.runtime == Runtime::command ? "its command" : boost::trim_copy(there.output[0]);
  report("ok", fmt::format("template {}: {}, {:.0f} ms to start, {:.0f} ms to run", spec.name, version,
                           there.result.value("wait_ms", 0.0), there.result.value("run_ms", 0.0)));
  const TrialRun here = try_run(daemon, {{"template", spec.name + kLocalTwin}, {"code", program}});
  if (spec.runtime != Runtime::command && !here.fault() && here.output[0] != there.output[0]) {
    report("warn", fmt::format("template {} has {} on {}, and {} on local", spec.name, version, spec.backends.front(),
                               boost::trim_copy(here.output[0])));
  }
  return true;
}

bool check_behaviour(const DaemonAddress& daemon) {
  const auto probe = [&](const char* script, Json request = Json::object()) {
    request.update({{"template", kProbeTemplate}, {"code", script}});
    return interrupted_by() == 0 ? try_run(daemon, std::move(request)) : TrialRun{.refusal = "interrupted"};
  };
  const auto unless = [](bool holds, const TrialRun& run) { return holds ? std::nullopt : run.fault("as it should"); };

  const Json inputs{{"stdin", "out"}, {"files", Json::array({{{"path", "in"}, {"content", "err"}}})}};
  const TrialRun streams = probe("cat; cat in >&2; head -c 5000 /dev/zero >&2; exit 3", inputs);
  const bool are_apart = streams.output[0] == "out" && streams.output[1].starts_with("err");
  bool is_healthy = report_check("input, files, and stdout apart from stderr",
                                 unless(are_apart && streams.result["exit_code"] == 3, streams));
  is_healthy &= report_check("output limit", unless(are_apart && streams.result["truncated"] == true, streams));
  is_healthy &= report_check("time limit", probe("sleep 20", {{"timeout_s", 1}}).fault("timeout"));
  is_healthy &= report_check("no network", probe(kReachOut).fault());
  return is_healthy;
}

// Waits for all sandboxes to end. A cloud sandbox counts as stopping until the provider has said that it is gone.
bool check_removal(const DaemonAddress& daemon) {
  const auto is_empty = [](const Json& pool) {
    return pool.at("starting") == 0 && pool.at("busy") == 0 && pool.at("stopping") == 0;
  };
  for (int polls = 0; polls < 600 && interrupted_by() == 0; ++polls) {
    const Json pools = get_json(daemon, "/v1/pools").at("pools");
    if (std::ranges::all_of(pools, is_empty)) return report_check("every sandbox is gone again", std::nullopt);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return report_check("every sandbox is gone again", "some are still there, until their expiry");
}

}  // namespace

int examine_backend(Config config, const std::string& backend) {
  if (std::ranges::count(kBackendNames, backend) == 0) {
    throw std::runtime_error(fmt::format("--backend must be one of: {}", fmt::join(kBackendNames, ", ")));
  }
  const std::vector<Template> tried = templates_to_try(config, backend);
  config = trial_config(std::move(config), tried, backend);
  if (backend == "daytona" && !report_check("the key may create and delete sandboxes",
                                            find_daytona_key_fault(config.clouds.front().provider))) {
    fmt::print("\ndaytona is not ready for use.\n");
    return 1;
  }
  defer_interrupts();  // Dying at once would leave the sandboxes running until their expiry.
  const PrivateDaemon daemon(std::move(config), PrivateDaemon::Clouds::kept);
  bool is_healthy = true;
  for (const Template& spec : tried) is_healthy &= interrupted_by() == 0 && check_start(daemon.address(), spec);
  if (is_healthy) is_healthy = check_behaviour(daemon.address());
  is_healthy &= check_removal(daemon.address());
  if (is_billed_by_provider(backend)) {
    const Json placement = get_json(daemon.address(), "/v1/placement");
    fmt::print("\nThis cost about ${:.4f}, which is in no ledger.",
               placement.value("/budget/day/spent_usd"_json_pointer, 0.0));
  }
  fmt::print("\n{} {}\n", backend, is_healthy ? "is ready for use." : "is not ready for use.");
  return is_healthy ? 0 : 1;
}

}  // namespace sandfleet
