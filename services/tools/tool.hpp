// A tool as the operator defines it. docs/tools.md describes each part.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/template.hpp"

namespace sandfleet {

class Schema;

inline constexpr std::string_view kExecutesCode = "executes_code";
inline constexpr std::string_view kBrowses = "browses";
inline constexpr std::array<std::string_view, 4> kEffects{kExecutesCode, "writes_files", kBrowses, "untrusted_input"};

struct Tool {
  std::string name;
  std::string description;
  bool is_blocked = false;
  std::vector<std::string> effects;
  std::shared_ptr<const Schema> schema;
  bool is_result_json = false;
  std::int64_t most_result_bytes = 1'000'000;
  std::optional<Duration> timeout;

  // In a sandbox: one of these two, or else the caller's code.
  std::string template_name;
  std::vector<std::string> command;
  std::string program;
  std::vector<std::string> secrets;  // Names of the daemon's variables.
  bool gives_page = false;           // Its program is the browser's.
  bool uses_workbench = false;       // In place of a sandbox of its own.

  // Direct.
  std::string method = "GET";
  std::string url;
  std::map<std::string, std::string> headers;
  std::string body;  // JSON. Empty for the arguments as they are.

  // From the definition alone, so that no call can choose it.
  [[nodiscard]] bool is_direct() const { return effects.empty(); }
  [[nodiscard]] std::string_view route() const {
    if (is_blocked) return "blocked";
    return is_direct() ? "direct" : "sandbox";
  }
  [[nodiscard]] bool has_effect(std::string_view effect) const { return std::ranges::count(effects, effect) > 0; }
};

struct ToolSettings {
  std::vector<Tool> tools;
  Duration workbench_idle = std::chrono::minutes(30);
  std::vector<std::string> mcp_origins;  // In lower case.
};

// Those that work in a workbench have `workbench_template`.
[[nodiscard]] std::vector<Tool> built_in_tools(const std::string& workbench_template);

}  // namespace sandfleet
