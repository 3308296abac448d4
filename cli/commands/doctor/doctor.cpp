// `sandfleet doctor`: checks this host's protections by running programs in real sandboxes, through a private daemon.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/client/daemon_client.hpp"
#include "cli/client/private_daemon.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/doctor/checks.hpp"
#include "daemon/data_folder.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// A bash script, and how its run ends where the protection holds.
struct Probe {
  const char* protection;
  const char* script;
  const char* status = "ok";
};

// Each probe is bounded, so that it does no harm on a host where the limit is missing.
constexpr auto kProbes = std::to_array<Probe>({
    {"own processes only", "[ $$ = 2 ] && [ ! -e /proc/1 ]"},
    {"no network but loopback",
     R"sh([ "$(grep -c '^ *lo:' /proc/net/dev)" = 1 ] && ! grep -v Iface /proc/net/route)sh"},
    {"read-only root", "! grep -E '^[^ ]+ /(usr)? [^ ]+ rw' /proc/mounts && ! touch /probe"},
    {"no capabilities", R"sh([ "$(grep -cE '^Cap(Prm|Eff|Bnd):.0+$' /proc/self/status)" = 3 ])sh"},
    {"no new privileges", "grep -E '^NoNewPrivs:.1' /proc/self/status"},
    {"seccomp filter", "grep -E '^Seccomp:.2' /proc/self/status && ! unshare --user true"},
    {"disk limit", "head -c 1M /dev/zero >/tmp/fits && ! head -c 8M /dev/zero >/tmp/too-much"},
    {"memory limit", "head -c 128M /dev/zero | tail -c 128M >/dev/null", "out_of_memory"},
    {"process limit", R"sh(sh -c 'for i in $(seq 40); do sleep 5 & done' 2>/tmp/log; [[ $(</tmp/log) == *fork* ]])sh"},
    {"CPU limit",
     "TIMEFORMAT=%P; share=$({ time timeout 1 sh -c 'while :; do :; done'; } 2>&1); [ \"${share%.*}\" -lt 70 ]"},
    {"time limit", "sleep 20", "timeout"},
});

Template probe_template() {
  Template spec{.name = kProbeTemplate, .limits = {.memory_bytes = 32 * kMiB, .disk_bytes = 4 * kMiB, .processes = 16}};
  use_runtime(spec, Runtime::bash);
  return spec;
}

bool check_protection(const DaemonAddress& daemon, const Probe& probe) {
  Json request{{"template", kProbeTemplate}, {"code", probe.script}};
  if (std::string_view(probe.status) == "timeout") request["timeout_s"] = 0.2;
  return report_check(probe.protection, try_run(daemon, std::move(request)).fault(probe.status));
}

// An unavailable template does not keep the others from serving, so it is only a warning.
bool check_template(const DaemonAddress& daemon, const Template& spec) {
  for (const std::string& backend : spec.backends) {
    if (is_billed_by_provider(backend))
      report("note", fmt::format("template {0} may use {1}: check it with --backend {1}", spec.name, backend));
  }
  if (!spec.may_use_host()) return true;
  const TrialRun run = try_run(daemon, {{"template", spec.name}, {"code", ""}});
  const std::optional<std::string> failure = run.fault();
  // A command may well refuse an empty program. That it ran is what counts.
  if (!failure || (spec.runtime == Runtime::command && run.status == "error")) {
    report("ok", "template " + spec.name);
    return true;
  }
  const Json pools = get_json(daemon, "/v1/pools").at("pools");
  const bool is_unavailable = std::ranges::any_of(
      pools, [&](const Json& pool) { return pool.at("template") == spec.name && pool.at("available") == false; });
  report(is_unavailable ? "warn" : "FAIL",
         is_unavailable ? *failure : fmt::format("template {}: {}", spec.name, *failure));
  return is_unavailable;
}

// There can be thousands of templates that keep nothing warm, so only the first few of those are tried.
std::vector<Template> templates_to_check(const Config& config) {
  int cold_left = 20;
  std::vector<Template> chosen;
  for (const Template& spec : config.templates) {
    const bool is_cold = spec.warm_min == 0 && spec.backends == std::vector<std::string>{"local"};
    if (!is_cold || cold_left-- > 0) chosen.push_back(spec);
  }
  return chosen;
}

int examine_host(Config config) {
  const std::vector<Template> templates = templates_to_check(config);
  const std::size_t untried = config.templates.size() - templates.size();
  config.templates.push_back(probe_template());

  std::optional<PrivateDaemon> daemon;
  try {
    daemon.emplace(std::move(config));
  } catch (const std::exception& error) {
    report("FAIL", error.what());
    return 1;
  }
  report("ok", "cgroups, namespaces and bubblewrap make a sandbox");
  bool is_healthy = true;
  for (const Template& spec : templates) is_healthy &= check_template(daemon->address(), spec);
  if (untried > 0) report("note", fmt::format("{} more templates with warm_min = 0 were not tried", untried));
  for (const std::string& lack : daemon->lacks()) report("note", lack);  // A template's are known once it has run.
  for (const Probe& probe : kProbes) is_healthy &= check_protection(daemon->address(), probe);
  fmt::print("\n{}\n", is_healthy ? "This host can run sandfleet." : "This host is not fit to run untrusted code.");
  return is_healthy ? 0 : 1;
}

}  // namespace

Action declare_doctor(Flags& flags) {
  struct Options {
    std::string config_file;
    std::string backend;
    std::string data_dir;
  };
  auto options = std::make_shared<Options>();
  flags.add_config(options->config_file);
  flags.add_data_dir(options->data_dir);
  flags.add("--backend NAME", &options->backend,
            fmt::format("Try real sandboxes on one of: {}. A cloud bills for them", fmt::join(kBackendNames, ", ")));
  return [options] {
    Config config = load_config(options->config_file, DataFolder(options->data_dir).prepare_templates());
    const bool is_host = options->backend.empty() || options->backend == "local";
    return is_host ? examine_host(std::move(config)) : examine_backend(std::move(config), options->backend);
  };
}

}  // namespace sandfleet
