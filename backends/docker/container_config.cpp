#include "backends/docker/container_config.hpp"

#include <fmt/core.h>

#include <cmath>

#include "backends/docker/engine.hpp"
#include "backends/guest/standby.hpp"
#include "guest/layout.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

Json host_config(const Template& spec, const DockerSettings& settings, const std::string& volume) {
  const Limits& limits = spec.limits;
  const auto tmpfs = [&](const char* mode) {
    return fmt::format("rw,exec,nosuid,nodev,size={0},nr_inodes={1},mode={2},uid={3},gid={3}", limits.disk_bytes,
                       limits.files, mode, settings.user);
  };
  const auto limit = [](const char* name, int most) { return Json{{"Name", name}, {"Soft", most}, {"Hard", most}}; };
  const Json guest{{"Type", "volume"}, {"Source", volume}, {"Target", "/sandfleet"}, {"ReadOnly", true}};
  return {{"NetworkMode", "none"},
          {"ReadonlyRootfs", true},
          {"CapDrop", Json::array({"ALL"})},
          {"SecurityOpt", Json::array({"no-new-privileges"})},
          {"Init", false},  // The supervisor must be PID 1, so that the sandbox ends with it.
          {"Runtime", settings.runtime},
          {"LogConfig", {{"Type", "none"}}},
          {"Mounts", Json::array({guest})},
          {"Tmpfs", {{spec.work_folder, tmpfs("755")}, {"/tmp", tmpfs("1777")}}},
          {"ShmSize", limits.disk_bytes},
          {"Memory", limits.memory_bytes},
          {"MemorySwap", limits.memory_bytes},
          {"CpuPeriod", 100'000},
          {"CpuQuota", std::lround(limits.cpu * 100'000)},
          {"PidsLimit", limits.processes},
          {"Ulimits", Json::array({limit("nofile", limits.open_files), limit("core", 0)})}};
}

}  // namespace

std::string container_config(const Template& spec, const DockerSettings& settings, const std::string& volume) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : guest_environment(spec)) variables.push_back(fmt::format("{}={}", name, value));
  // All in the entry point, which also sets aside the image's command.
  std::vector<std::string> entry_point = standby_arguments(spec);
  entry_point.insert(entry_point.begin(), {layout::kGuest, "attach"});
  const Json config{{"Image", spec.image()},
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
  return config.dump();
}

}  // namespace sandfleet
