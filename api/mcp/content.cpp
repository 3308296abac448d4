#include "api/mcp/content.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/json_text.hpp"
#include "services/tools/schema.hpp"

namespace sandfleet {
namespace {

using PlainJson = nlohmann::json;

PlainJson text_content(std::string text) { return {{"type", "text"}, {"text", std::move(text)}}; }

// All that a model should know besides the output.
std::vector<std::string> remarks_on(const ToolResult& result) {
  std::vector<std::string> remarks;
  if (!result.output[1].empty()) remarks.push_back("stderr:\n" + result.output[1]);
  if (!result.page.empty()) remarks.push_back("page: " + result.page);
  if (result.status != RunStatus::ok) {
    std::string& ending = remarks.emplace_back(fmt::format("status: {}", name_of(result.status)));
    if (result.exit_code) ending += fmt::format(", exit code {}", *result.exit_code);
    if (result.http_status) ending += fmt::format(", HTTP {}", *result.http_status);
  }
  if (result.is_truncated) remarks.emplace_back("The output was too long, and a part is left out.");
  for (const auto& [host, port, why] : result.denials)
    remarks.push_back(fmt::format("The network denied {}:{}: {}.", host, port, why));
  if (!result.notice.empty()) remarks.push_back(result.notice);
  return remarks;
}

}  // namespace

PlainJson mcp_tool(const Tool& tool) {
  return {{"name", tool.name},
          {"description", tool.description},
          {"inputSchema", tool.schema->json()},
          {"annotations", {{"readOnlyHint", tool.is_direct()}}}};
}

PlainJson mcp_result(OrRefusal<ToolResult> result) {
  PlainJson content = PlainJson::array();
  if (!result) {
    content.push_back(text_content(fmt::format("{}: {}", name_of(result.error().code), result.error().detail)));
    return {{"content", content}, {"isError", true}};
  }
  const std::vector<std::string> remarks = remarks_on(*result);
  if (!result->output[0].empty()) content.push_back(text_content(std::move(result->output[0])));
  for (Image& image : result->images)
    content.push_back({{"type", "image"}, {"mimeType", image.mime_type}, {"data", std::move(image.base64)}});
  if (!remarks.empty()) content.push_back(text_content(fmt::format("{}", fmt::join(remarks, "\n"))));
  if (content.empty()) content.push_back(text_content("There was no output."));
  return {{"content", std::move(content)}, {"isError", result->status != RunStatus::ok}};
}

}  // namespace sandfleet
