#include "api/v1/tools_routes.hpp"

#include "api/common/fields.hpp"
#include "api/common/query.hpp"
#include "api/common/tool_calls.hpp"
#include "api/v1/run_reply.hpp"
#include "async/offload.hpp"
#include "core/json_text.hpp"
#include "core/verbatim_json.hpp"
#include "report/json_values.hpp"
#include "services/tools/schema.hpp"
#include "services/tools/tool_service.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Task<HttpResponse> list(Call& call) {
  Json tools = Json::array();
  for (const auto& tool : call.api.tools.tools_for(call.caller, /*has_session=*/false)) {
    tools.push_back({{"name", tool->name},
                     {"description", tool->description},
                     {"route", tool->route()},
                     {"effects", tool->effects},
                     {"template", tool->template_name.empty() ? Json() : Json(tool->template_name)},
                     {"schema", tool->schema->json()},
                     {"result", tool->is_result_json ? "json" : "text"}});
  }
  co_return HttpResponse{.body = to_text({{"tools", tools}})};
}

void read_request(std::string_view body, ToolCall& asked) try {
  Fields fields = Fields::parse(body);
  asked.arguments = fields.take("arguments").value_or(nlohmann::json::object());
  asked.labels = fields.labels("labels");
  fields.refuse_the_rest();
} catch (const Refused& refused) {
  asked.arguments = tl::make_unexpected(refused.refusal());
}

std::string reply_json(ToolResult result) {
  Json reply{{"route", result.route}, {"status", name_of(result.status)}, {"truncated", result.is_truncated}};
  reply["output"] = std::move(result.output[0]);
  if (result.http_status) reply["http_status"] = *result.http_status;
  if (const std::optional<RunResult>& run = result.run) {
    reply["stderr"] = std::move(result.output[1]);
    reply.update({{"exit_code", or_null(result.exit_code)},
                  {"run_id", run->id},
                  {"backend", run->backend},
                  {"warm", run->warm},
                  {"cost_usd", run->cost_usd}});
  }
  for (Image& image : result.images)
    reply["images"].push_back({{"mime_type", image.mime_type}, {"data_base64", std::move(image.base64)}});
  if (!result.denials.empty()) reply["network_denied"] = denials_json(result.denials);
  if (!result.notice.empty()) reply["notice"] = result.notice;
  std::string body = to_text(reply);
  if (!result.page.empty()) append_member(body, "page", result.page);
  return body;
}

Task<HttpResponse> call_tool(Call& call) {
  const std::string body = call.exchange.take_body();
  ToolCall asked{.caller = call.caller,
                 .tool_name = percent_decoded(call.segments[0]),
                 .size_bytes = std::ssize(body),
                 .cancel = call.exchange.cancellation(),
                 .request_text = body,
                 .arguments_pointer = "/arguments"};
  std::function<void()> read = [&] { read_request(body, asked); };
  co_await offload(call.caller.tenant, body.size(), std::move(read));

  ToolResult result = or_throw(co_await call_and_count(call.api, std::move(asked)));
  HttpResponse response;
  const std::size_t bytes = result.bytes();
  std::function<void()> write = [&] { response.body = reply_json(std::move(result)); };
  co_await offload(call.caller.tenant, bytes, std::move(write));
  co_return response;
}

}  // namespace

// A tool call accepts any key and leaves the check to ToolService, so that a refusal is in the audit.
std::vector<Route> tools_routes() {
  return {{"GET", "/v1/tools", list}, {"POST", "/v1/tools/*/calls", call_tool, Route::nothing_more, Route::any_key}};
}

}  // namespace sandfleet
