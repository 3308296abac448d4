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
  OrRefusal<nlohmann::json> arguments;  // A request that could not be read is audited too.
  std::int64_t size_bytes = 0;
  std::map<std::string, std::string> labels;
  std::string session;  // Names the caller's workbench. Without one, the tools that use it are unknown.
  std::stop_token cancel;
  std::string_view request_text;  // The JSON that the arguments came in, which must outlive the call.
  std::string arguments_pointer;  // Where in it they are, as a JSON Pointer.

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
  std::string page;  // What `browse` says besides the content, as the text of a JSON object.
  std::vector<Denial> denials;
  std::optional<RunResult> run;
  std::string template_name;
  std::string notice;  // For the agent, from us.

  [[nodiscard]] std::size_t bytes() const {
    std::size_t sum = output[0].size() + output[1].size();
    for (const Image& image : images) sum += image.base64.size();
    return sum;
  }
};

}  // namespace sandfleet
