#include "api/common/tool_calls.hpp"

#include "services/tools/tool_service.hpp"

namespace sandfleet {

Task<OrRefusal<ToolResult>> call_and_count(ApiState& api, ToolCall call) {
  OrRefusal<ToolResult> result = co_await api.tools.call(std::move(call));
  if (!result) api.metrics.count(result.error());
  if (result) api.metrics.count_tool_call(result->route, result->status);
  if (result && result->run) api.count(result->template_name, *result->run);
  co_return result;
}

}  // namespace sandfleet
