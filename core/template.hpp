#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/bytes.hpp"
#include "core/time.hpp"

namespace sandfleet {

using Environment = std::map<std::string, std::string>;

// Which runner waits in a warm sandbox. With `command` there is none, and the command starts with the run.
enum class Runtime : std::uint8_t { python, node, bash, command };

// What stands between a sandbox and the machine, weakest first.
enum class Isolation : std::uint8_t { container, gvisor, vm };

inline constexpr std::array<std::string_view, 3> kIsolationNames{"container", "gvisor", "vm"};
inline constexpr std::array<std::string_view, 5> kBackendNames{"local", "docker", "kubernetes", "e2b", "daytona"};

// The others are the operator's own machines.
[[nodiscard]] constexpr bool is_cloud(std::string_view backend) { return backend == "e2b" || backend == "daytona"; }

// These share the capacity and the price of the host.
[[nodiscard]] constexpr bool is_on_host(std::string_view backend) {
  return !is_cloud(backend) && backend != "kubernetes";
}

struct Limits {
  Duration timeout = std::chrono::seconds(30);
  std::int64_t memory_bytes = 256 * kMiB;
  double cpu = 0.5;
  std::int64_t output_bytes = 1'000'000;
  std::int64_t disk_bytes = 64 * kMiB;
  int files = 16'384;
  int processes = 128;
  int open_files = 1024;
  int terminals = 8;

  bool operator==(const Limits&) const = default;
};

inline constexpr double kDefaultHitTarget = 0.99;
inline constexpr double kLeastHitTarget = 0.5;
inline constexpr double kMostHitTarget = 0.9999;
inline constexpr int kMostWarm = 100'000;

struct Mount {
  std::string source;  // On the host.
  std::string target;
  bool is_writable = false;

  bool operator==(const Mount&) const = default;
};

// What a sandbox contains and may do.
struct Template {
  std::string name;
  Runtime runtime = Runtime::command;
  std::vector<std::string> command;  // Runs `main_file`. For a runtime: its interpreter and that file.
  std::string main_file;
  std::vector<std::string> preload;
  bool zygote = true;
  std::vector<std::string> prepare;
  Environment env;
  std::vector<std::string> backends{"local"};  // Those that it names and that meet its isolation.
  std::string backend = "local";               // In a pool's copy, the one of that pool.
  Isolation isolation = Isolation::container;
  std::map<std::string, std::string> images;  // By backend.
  std::string work_folder = "/work";
  bool is_work_folder_on_disk = false;
  std::string root;      // A folder of the host that stands in for its /usr and the made-up /etc.
  std::string packages;  // A folder of the host with `python` and `node_modules` in it.
  std::vector<Mount> mounts;
  std::vector<std::string> network;  // Entries of EgressRules. Empty for none.
  std::vector<std::string> needs;    // Programs that it is unavailable without, besides its own.
  std::string fault;                 // What was found in a writable mount, and makes it unavailable.
  Limits limits;
  Duration start_timeout = std::chrono::seconds(60);
  int warm_min = 1;
  int warm_max = 32;
  int cloud_warm_min = 0;  // An idle sandbox costs a thousand times more there, so none is kept unasked.
  double hit_target = kDefaultHitTarget;

  // Empty if it names none for `backend`.
  [[nodiscard]] std::string image() const {
    const auto found = images.find(backend == "kubernetes" && !images.contains(backend) ? "docker" : backend);
    return found == images.end() ? "" : found->second;
  }

  [[nodiscard]] bool may_use_cloud() const { return std::ranges::any_of(backends, is_cloud); }
  [[nodiscard]] bool may_use_host() const { return !std::ranges::all_of(backends, is_cloud); }
  [[nodiscard]] bool is_movable() const { return may_use_cloud() && may_use_host(); }

  // A cloud lets it reach the whole internet directly. All else goes through our proxy.
  [[nodiscard]] bool has_providers_network() const {
    return is_cloud(backend) && network == std::vector<std::string>{"public"};
  }
  [[nodiscard]] bool has_proxy() const { return !network.empty() && !has_providers_network(); }
  [[nodiscard]] bool needs_host_folders() const { return !root.empty() || !packages.empty(); }

  bool operator==(const Template&) const = default;
};

// Whether they differ only in what applies to the pool or to each run, so that a sandbox of one serves for the other.
[[nodiscard]] bool make_same_sandboxes(Template one, const Template& other);

// Sets the runtime with its usual interpreter and main file.
void use_runtime(Template& spec, Runtime runtime);

[[nodiscard]] std::vector<Template> built_in_templates();

// For a template, a tool or a tenant: up to 64 letters, digits, '.', '_' and '-'.
[[nodiscard]] bool is_plain_name(std::string_view name);

[[nodiscard]] bool is_variable_name(std::string_view name);

// Such a variable would be ignored if set for one run, as a warm runtime has started already.
[[nodiscard]] bool is_read_only_at_start(std::string_view variable);

}  // namespace sandfleet
