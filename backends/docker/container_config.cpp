#include "backends/docker/container_config.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>

#include "backends/channel/standby.hpp"
#include "guest/layout.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// The container's tmpfs mounts. They also cover the image's declared volumes, which would otherwise be folders on the
// host's disk with no size limit.
Json scratch_folders(const Template& spec, const Engine& engine, const std::vector<std::string>& image_volumes) {
  const std::string common = fmt::format("rw,exec,nosuid,nodev,size={}", spec.limits.disk_bytes);
  const auto tmpfs = [&](const char* mode) {
    if (engine.is_podman()) return common + ",mode=1777";  // Podman refuses the other options.
    return fmt::format("{0},nr_inodes={1},mode={2},uid={3},gid={3}", common, spec.limits.files, mode,
                       engine.settings().user);
  };
  Json folders{{spec.work_folder, tmpfs("755")}, {"/tmp", tmpfs("1777")}};
  for (const std::string& folder : image_volumes) folders.emplace(folder, tmpfs("1777"));
  if (!engine.is_podman()) return folders;
  // Podman makes these folders writable even in a read-only container, with no size limit.
  for (const char* folder : {"/run", "/var/tmp"}) folders.emplace(folder, tmpfs("1777"));
  return folders;
}

// Podman raises the limit on a uid's processes to a million unless it is given one, and cannot start the container on
// a host that does not allow that. This keeps the host's limit. The template's own is the container's `PidsLimit`.
Json hosts_process_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NPROC, &limit);
  const rlim_t most = std::min(limit.rlim_max, rlim_t{1} << 20);
  return {{"Name", "nproc"}, {"Soft", most}, {"Hard", most}};
}

Json host_config(const Template& spec, const DockerSettings& settings, const std::string& volume) {
  const Limits& limits = spec.limits;
  const auto limit = [](const char* name, int most) { return Json{{"Name", name}, {"Soft", most}, {"Hard", most}}; };
  const Json guest{{"Type", "volume"}, {"Source", volume}, {"Target", "/sandfleet"}, {"ReadOnly", true}};
  Json mounts = Json::array({guest});
  for (const auto& [source, target, is_writable] : spec.mounts) {
    // The mount is not recursive, because mounts below the source would stay writable.
    mounts.push_back({{"Type", "bind"},
                      {"Source", source},
                      {"Target", target},
                      {"ReadOnly", !is_writable},
                      {"BindOptions", {{"NonRecursive", true}}}});
  }
  return {{"NetworkMode", "none"},
          {"ReadonlyRootfs", true},
          {"CapDrop", Json::array({"ALL"})},
          {"SecurityOpt", Json::array({"no-new-privileges"})},
          {"Init", false},  // The supervisor must be PID 1, so that the sandbox ends with it.
          {"Runtime", settings.runtime},
          {"LogConfig", {{"Type", "none"}}},
          {"Mounts", mounts},
          {"ShmSize", limits.disk_bytes},
          {"Memory", limits.memory_bytes},
          {"MemorySwap", limits.memory_bytes},
          {"CpuPeriod", 100'000},
          {"CpuQuota", std::lround(limits.cpu * 100'000)},
          {"PidsLimit", limits.processes},
          {"Ulimits", Json::array({limit("nofile", limits.open_files), limit("core", 0)})}};
}

}  // namespace

Json container_config(const Template& spec, const Engine& engine, const std::string& volume,
                      const std::vector<std::string>& image_volumes) {
  const DockerSettings& settings = engine.settings();
  std::vector<std::string> variables;
  for (const auto& [name, value] : guest_environment(spec)) variables.push_back(fmt::format("{}={}", name, value));
  // The whole command goes in the entry point, which also overrides the image's own command.
  std::vector<std::string> entry_point = standby_arguments(spec);
  entry_point.insert(entry_point.begin(), {layout::kGuest, "attach"});
  Json config{{"Image", spec.image()},
              {"Entrypoint", entry_point},
              {"Env", variables},
              {"User", fmt::format("{0}:{0}", settings.user)},
              {"WorkingDir", spec.work_folder},
              {"Hostname", "sandbox"},
              {"OpenStdin", true},
              {"StdinOnce", true},
              {"AttachStdin", true},
              {"AttachStdout", true},
              {"Healthcheck", {{"Test", Json::array({"NONE"})}}},
              {"Labels", {{kInstallationLabel, settings.installation}, {"sandfleet.template", spec.name}}},
              {"HostConfig", host_config(spec, settings, volume)}};
  config["HostConfig"]["Tmpfs"] = scratch_folders(spec, engine, image_volumes);
  if (engine.is_podman()) config["HostConfig"]["Ulimits"].push_back(hosts_process_limit());
  return config;
}

void check_limits_kept(const Json& config, const Json& inspected) {
  for (const char* name :
       {"Memory", "MemorySwap", "CpuQuota", "PidsLimit", "ReadonlyRootfs", "NetworkMode", "Runtime"}) {
    const Json& asked = config.at("HostConfig").at(name);
    const Json given = inspected.at("HostConfig").value(name, Json());
    const bool is_left_to_engine = asked.is_string() && asked.get_ref<const std::string&>().empty();
    if (is_left_to_engine || given == asked) continue;
    throw std::runtime_error(
        fmt::format("the container engine does not enforce {} = {}: it has {}", name, asked.dump(), given.dump()));
  }
}

}  // namespace sandfleet
