#include "core/template.hpp"

#include <algorithm>
#include <array>

namespace sandfleet {

void use_runtime(Template& spec, Runtime runtime) {
  spec.runtime = runtime;
  switch (runtime) {
    case Runtime::python:
      spec.command = {"python3", "main.py"};
      break;
    case Runtime::node:
      spec.command = {"node", "main.js"};
      break;
    case Runtime::bash:
      spec.command = {"bash", "main.sh"};
      break;
    case Runtime::command:
      return;
  }
  spec.main_file = spec.command.back();
}

std::vector<Template> built_in_templates() {
  using std::chrono::seconds;

  Template python{.name = "python", .warm_min = 8, .warm_max = 64};
  use_runtime(python, Runtime::python);
  // What short programs import most. Together they take longer to import than a whole warm run.
  python.preload = {"collections", "copy",   "datetime", "functools", "itertools", "json",
                    "math",        "random", "re",       "string",    "typing"};

  python.images = {{"docker", "python:3.12-slim"}, {"e2b", "base"}, {"daytona", "python:3.12-slim"}};

  Template data = python;
  // No official Docker image has its modules.
  data.images = {{"e2b", "code-interpreter-v1"}, {"daytona", "snapshot:daytona-small"}};
  data.name = "python-data";
  data.preload.insert(data.preload.end(), {"numpy", "pandas", "matplotlib", "matplotlib.pyplot"});
  data.limits = {
      .timeout = seconds(60), .memory_bytes = kGiB, .cpu = 1.0, .output_bytes = 5'000'000, .disk_bytes = 256 * kMiB};
  data.warm_min = 2;
  data.warm_max = 32;

  Template javascript{.name = "javascript", .warm_min = 2};
  use_runtime(javascript, Runtime::node);
  javascript.images = {{"docker", "node:20-slim"}, {"e2b", "base"}, {"daytona", "node:20-slim"}};

  Template shell{.name = "shell", .warm_min = 2};
  use_runtime(shell, Runtime::bash);
  shell.images = {{"docker", "debian:bookworm-slim"}, {"e2b", "base"}, {"daytona", "debian:bookworm-slim"}};
  shell.limits = {.timeout = seconds(15), .memory_bytes = 128 * kMiB, .cpu = 0.25, .output_bytes = 512'000};

  Template workspace = python;
  workspace.name = "workspace";
  workspace.preload.emplace_back("sandfleet_kernel");
  workspace.images["e2b"] = "code-interpreter-v1";
  workspace.work_folder = "/home/user";
  workspace.storage = Storage::disk_if_possible;
  workspace.writable_root = WritableRoot::if_possible;
  workspace.limits = {.timeout = std::chrono::hours(24),
                      .memory_bytes = kGiB,
                      .cpu = 1.0,
                      .output_bytes = 5'000'000,
                      .disk_bytes = 512 * kMiB,
                      .files = 200'000,
                      .processes = 256,
                      .open_files = 4096};
  workspace.warm_min = 2;

  // Importing the module starts Chromium, which no zygote could share.
  Template browser = data;
  browser.name = "browser";
  browser.preload = {"sandfleet_browser"};
  browser.zygote = false;
  browser.needs = {"chromium"};
  browser.images.clear();
  browser.limits.processes = 512;
  browser.limits.open_files = 4096;
  browser.warm_min = 0;
  browser.warm_max = 8;

  return {python, data, javascript, shell, workspace, browser};
}

bool make_same_sandboxes(Template one, const Template& other) {
  one.warm_min = other.warm_min;
  one.warm_max = other.warm_max;
  one.cloud_warm_min = other.cloud_warm_min;
  one.backends = other.backends;
  one.isolation = other.isolation;
  if (one.image() == other.image()) one.images = other.images;
  one.credentials = other.credentials;
  one.signer = other.signer;
  one.hit_target = other.hit_target;
  one.start_timeout = other.start_timeout;
  if (!is_billed_by_provider(one.backend)) one.limits.timeout = other.limits.timeout;  // In a cloud it sets the expiry.
  one.limits.output_bytes = other.limits.output_bytes;
  return one == other;
}

bool is_plain_name(std::string_view name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  return !name.empty() && name.size() <= 64 && name.find_first_not_of(kAllowed) == std::string_view::npos;
}

bool is_variable_name(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, is_allowed);
}

bool is_read_only_at_start(std::string_view variable) {
  constexpr auto kAppliedLater =
      std::to_array<std::string_view>({"PYTHONBREAKPOINT", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"});
  constexpr auto kPrefixes = std::to_array<std::string_view>({"LD_", "MALLOC_", "PYTHON"});
  constexpr auto kNames = std::to_array<std::string_view>(
      {"BASHOPTS", "BASH_ENV", "GLIBC_TUNABLES", "NODE_DEBUG", "NODE_EXTRA_CA_CERTS", "NODE_ICU_DATA",
       "NODE_NO_WARNINGS", "NODE_OPTIONS", "NODE_PATH", "NODE_V8_COVERAGE", "SHELLOPTS"});
  if (std::ranges::count(kAppliedLater, variable) > 0) return false;
  return std::ranges::count(kNames, variable) > 0 ||
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return variable.starts_with(prefix); });
}

}  // namespace sandfleet
