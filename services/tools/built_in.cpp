// The definitions of the tools that every daemon has.
#include <fmt/core.h>

#include "services/tools/schema.hpp"
#include "services/tools/tool.hpp"

namespace sandfleet {
namespace {

std::shared_ptr<const Schema> object_of(std::string_view properties, std::string_view required) {
  return std::make_shared<const Schema>(
      fmt::format(R"({{"type": "object", "properties": {{{}}}, "required": [{}], "additionalProperties": false}})",
                  properties, required));
}

Tool runner(const char* name, const char* template_name, const char* language) {
  return {.name = name,
          .description = fmt::format(
              "Run a {} program in a new sandbox, and get what it prints. Nothing is kept from one call to the next.",
              language),
          .effects = {std::string(kExecutesCode)},
          .schema = schema_for_code(),
          .template_name = template_name};
}

Tool browse() {
  constexpr const char* kProperties = R"json(
    "url": {"type": "string", "maxLength": 100000, "description": "An http, https or data URL"},
    "actions": {"type": "array", "maxItems": 50, "description": "Done in order, once the page has loaded", "items": {
      "type": "object", "additionalProperties": false, "properties": {
        "click": {"type": "string", "description": "The CSS selector of what to click"},
        "type": {"type": "string", "description": "The CSS selector of the field to put `text` in"},
        "text": {"type": "string"},
        "submit": {"type": "boolean", "description": "Press Enter after typing"},
        "wait_for": {"type": "string", "description": "The CSS selector of what to wait for"},
        "evaluate": {"type": "string", "description": "JavaScript whose value to return"}}}},
    "format": {"type": "string", "enum": ["text", "html", "screenshot"], "description": "The default is text"})json";
  return {.name = "browse",
          .description =
              "Open a page in a new browser, optionally click, type or evaluate script, and get the rendered text, the "
              "HTML or a screenshot.",
          .effects = {std::string(kBrowses), "untrusted_input"},
          .schema = object_of(kProperties, R"("url")"),
          .template_name = "browser",
          .program = "import sandfleet_browser; sandfleet_browser.main()",
          .gives_page = true};
}

}  // namespace

std::vector<Tool> built_in_tools(const std::string& session_template) {
  const auto session_tool = [&](const char* name, const char* description, std::string_view properties,
                                const char* required) {
    constexpr const char* kFork =
        R"("fork": {"type": "string", "description": "An id from sandbox_fork, to work there instead"})";
    return Tool{.name = name,
                .description = description,
                .effects = {std::string(kExecutesCode), "writes_files"},
                .schema = object_of(fmt::format("{}{}{}", properties, properties.empty() ? "" : ", ", kFork), required),
                .timeout = std::chrono::minutes(5),
                .template_name = session_template,
                .uses_session_sandbox = true};
  };
  return {
      runner("run_python", "python", "Python"),
      runner("run_javascript", "javascript", "Node.js"),
      runner("run_shell", "shell", "bash"),
      browse(),
      session_tool(
          "sandbox_exec",
          "Run a bash command in your own sandbox, whose files and background processes last from call to call.",
          R"("command": {"type": "string"})", R"("command")"),
      session_tool(
          "sandbox_run_code",
          "Run code in your own sandbox, as in a notebook: variables last, and you get the last value and any plots.",
          R"("code": {"type": "string"},
             "language": {"type": "string", "enum": ["python", "javascript", "typescript", "bash", "r", "java"]})",
          R"("code")"),
      session_tool("sandbox_write_file", "Write a text file in your own sandbox.",
                   R"("path": {"type": "string"}, "content": {"type": "string"})", R"("path", "content")"),
      session_tool("sandbox_read_file", "Read a text file or an image from your own sandbox.",
                   R"("path": {"type": "string"})", R"("path")"),
      session_tool("sandbox_snapshot",
                   "Save the state of your own sandbox, and get an id to return to it with sandbox_rollback.", "", ""),
      session_tool("sandbox_rollback", "Return your own sandbox to a snapshot. All that it has done since is lost.",
                   R"("snapshot": {"type": "string"})", R"("snapshot")"),
      session_tool("sandbox_fork",
                   "Make copies of your own sandbox, to try several things from its present state. Pass a copy's id as "
                   "`fork` to the other sandbox tools.",
                   R"("count": {"type": "integer", "minimum": 1, "maximum": 100})", ""),
      session_tool("sandbox_reset",
                   "Discard your own sandbox and its forks, or one fork. The next call gets a new sandbox.", "", "")};
}

}  // namespace sandfleet
