#pragma once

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
  std::string backend = "local";
  std::string docker_image;
  std::string work_folder = "/work";
  bool is_work_folder_on_disk = false;
  std::string root;      // A folder of the host that stands in for its /usr and the made-up /etc.
  std::string packages;  // A folder of the host with `python` and `node_modules` in it.
  Limits limits;
  Duration start_timeout = std::chrono::seconds(60);
  int warm_min = 1;
  int warm_max = 32;
  double hit_target = kDefaultHitTarget;

  bool operator==(const Template&) const = default;
};

// Whether they differ only in what applies to the pool or to each run, so that a sandbox of one serves for the other.
[[nodiscard]] bool make_same_sandboxes(Template one, const Template& other);

// Sets the runtime with its usual interpreter and main file.
void use_runtime(Template& spec, Runtime runtime);

[[nodiscard]] std::vector<Template> built_in_templates();

[[nodiscard]] bool is_variable_name(std::string_view name);

// Such a variable would be ignored if set for one run, as a warm runtime has started already.
[[nodiscard]] bool is_read_only_at_start(std::string_view variable);

}  // namespace sandfleet
