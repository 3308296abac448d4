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

// The definition of one tool. Calls share it as an immutable value, so a reload does not affect a call under way.
struct Tool {
  std::string name;
  std::string description;
  bool is_blocked = false;
  std::vector<std::string> effects;
  std::shared_ptr<const Schema> schema;
  bool is_result_json = false;
  std::int64_t most_result_bytes = 1'000'000;
  std::optional<Duration> timeout;

  // For a tool that runs in a sandbox. It runs `command` or `program`, or the caller's code if both are empty.
  std::string template_name;
  std::vector<std::string> command;
  std::string program;
  std::vector<std::string> secrets;   // Names of the daemon's environment variables to pass in.
  bool gives_page = false;            // The program prints the browser's JSON report.
  bool uses_session_sandbox = false;  // Runs in the session's long-lived sandbox, and not in a new one.

  // For a direct tool, which is an HTTP request from the daemon.
  std::string method = "GET";
  std::string url;
  std::map<std::string, std::string> headers;
  std::string body;  // A JSON template. If empty, the arguments are sent as they are.

  // A tool without effects needs no sandbox. Only the definition decides this, so that no call can choose its route.
  [[nodiscard]] bool is_direct() const { return effects.empty(); }
  [[nodiscard]] std::string_view route() const {
    if (is_blocked) return "blocked";
    return is_direct() ? "direct" : "sandbox";
  }
  [[nodiscard]] bool has_effect(std::string_view effect) const { return std::ranges::count(effects, effect) > 0; }
};

struct ToolSettings {
  std::vector<Tool> tools;
  Duration session_idle = std::chrono::minutes(30);  // How long a session's sandbox is kept without a call.
  int one_call_sandboxes = 16;                       // How many of a client's may run, as in OneCallSessions.
  std::vector<std::string> mcp_origins;              // In lower case.
};

// The tools that use a session's sandbox get the template `session_template`.
[[nodiscard]] std::vector<Tool> built_in_tools(const std::string& session_template);

}  // namespace sandfleet
