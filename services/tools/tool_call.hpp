// The request and the result of one tool call, for the REST API and MCP alike.
#pragma once

#include <nlohmann/json.hpp>
#include <stop_token>

#include "core/caller.hpp"
#include "core/run.hpp"
#include "services/tools/exact_json.hpp"
#include "services/tools/tool.hpp"

namespace sandfleet {

struct ToolCall {
  Caller caller;
  std::string tool_name;
  OrRefusal<nlohmann::json> arguments;  // A refusal if the request could not be read, which is audited too.
  std::int64_t size_bytes = 0;
  std::map<std::string, std::string> labels;
  std::string session;  // Selects the caller's session sandbox. If empty, the tools that need one are hidden.
  std::string client;   // The same for all sessions that one program opens with one key.
  std::stop_token cancel;
  std::string_view request_text;  // The JSON that the arguments came in, which must outlive the call.
  std::string arguments_pointer;  // Where the arguments are in `request_text`, as a JSON Pointer.

  // The arguments as the caller wrote them, to be passed on. `arguments` has sorted keys and rounded numbers.
  [[nodiscard]] ExactJson exact_arguments() const;
};

struct Image {
  std::string mime_type;
  std::string base64;
};

struct ToolResult {
  std::string_view route;
  RunStatus status = RunStatus::ok;
  std::array<std::string, 2> output;  // Indexed by OutputStream.
  bool is_truncated = false;
  std::optional<int> exit_code;
  std::optional<int> http_status;
  std::vector<Image> images;
  std::string page;  // Only for `browse`: the page's details, as the text of a JSON object.
  std::vector<Denial> denials;
  std::optional<RunResult> run;
  std::string template_name;
  std::string notice;  // A message from sandfleet to the agent, apart from the tool's output.

  [[nodiscard]] std::size_t bytes() const {
    std::size_t sum = output[0].size() + output[1].size();
    for (const Image& image : images) sum += image.base64.size();
    return sum;
  }
};

}  // namespace sandfleet
