#include "api/mcp/route.hpp"

#include <fmt/format.h>

#include "api/mcp/content.hpp"
#include "api/tools_routes.hpp"
#include "async/offload.hpp"
#include "core/at_exit.hpp"
#include "core/json_text.hpp"
#include "os/random.hpp"
#include "tools/tool_service.hpp"

namespace sandfleet {
namespace {

using PlainJson = nlohmann::json;

// Newest first.
constexpr auto kVersions = std::to_array<std::string_view>({"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"});
constexpr const char* kSessionHeader = "Mcp-Session-Id";
constexpr std::size_t kMostSessionBytes = 128;

enum class RpcError : std::int16_t {
  parse = -32700,
  invalid_request = -32600,
  unknown_method = -32601,
  invalid_params = -32602
};

HttpResponse rpc_reply(const PlainJson& id, const char* kind, PlainJson value, int status = 200) {
  const PlainJson reply{{"jsonrpc", "2.0"}, {"id", id}, {kind, std::move(value)}};
  return {.status = status, .body = reply.dump(-1, ' ', /*ensure_ascii=*/false, PlainJson::error_handler_t::replace)};
}

HttpResponse rpc_error(const PlainJson& id, RpcError code, const std::string& message) {
  return rpc_reply(id, "error", {{"code", static_cast<int>(code)}, {"message", message}}, id.is_null() ? 400 : 200);
}

// A session is only a name for a workbench, among its tenant's. So the daemon keeps no list, and none is ever unknown.
std::string session_of(const Call& call) {
  const std::string_view given = call.exchange.header(kSessionHeader);
  return given.empty() ? call.caller.key_id : std::string(given.substr(0, kMostSessionBytes));
}

std::string place_of(const Call& call, const PlainJson& id) {
  return fmt::format("{}\n{}\n{}", call.caller.tenant, session_of(call), id.dump());
}

// A page in a browser could otherwise be led here by a name that has been made to point at this host.
void check_origin(const HttpExchange& exchange) {
  const std::string_view origin = exchange.header("Origin");
  if (origin.empty() || origin.ends_with(fmt::format("://{}", exchange.header("Host")))) return;
  throw Refused(RefusalCode::forbidden, "requests from another origin are not accepted");
}

HttpResponse initialize(const PlainJson& id, PlainJson& params) {
  const auto* asked =
      std::ranges::find_if(kVersions, [&](std::string_view known) { return params["protocolVersion"] == known; });
  HttpResponse response = rpc_reply(id, "result",
                                    {{"protocolVersion", asked == kVersions.end() ? kVersions.front() : *asked},
                                     {"capabilities", {{"tools", PlainJson::object()}}},
                                     {"serverInfo", {{"name", "sandfleet"}, {"version", SANDFLEET_VERSION}}}});
  response.headers.emplace_back(kSessionHeader, random_hex(32));
  return response;
}

PlainJson list_tools(const Call& call) {
  PlainJson tools = PlainJson::array();
  for (const auto& tool : call.api.tools.tools_for(call.caller, /*has_session=*/true)) {
    if (!tool->is_blocked) tools.push_back(mcp_tool(*tool));
  }
  return {{"tools", tools}};
}

Task<HttpResponse> call_tool(Call& call, const PlainJson& id, PlainJson& params, std::int64_t size_bytes) {
  if (!params["name"].is_string()) co_return rpc_error(id, RpcError::invalid_params, "params.name must name a tool");
  const std::stop_source cancel;
  const std::stop_callback on_hangup(call.exchange.cancellation(), [&cancel] { cancel.request_stop(); });
  const AtExit forget(
      [&call, place = call.api.mcp_calls.emplace(place_of(call, id), cancel)] { call.api.mcp_calls.erase(place); });

  ToolCall asked{.caller = call.caller,
                 .tool_name = params["name"],
                 .size_bytes = size_bytes,
                 .session = session_of(call),
                 .cancel = cancel.get_token()};
  asked.arguments = params["arguments"].is_null() ? PlainJson::object() : std::move(params["arguments"]);
  OrRefusal<ToolResult> result = co_await call_counted(call.api, std::move(asked));
  HttpResponse response;
  const std::size_t bytes = result ? result->bytes() : 0;
  std::function<void()> write = [&] { response = rpc_reply(id, "result", mcp_result(std::move(result))); };
  co_await offload(call.caller.tenant, bytes, std::move(write));
  co_return response;
}

HttpResponse take_notice(Call& call, const PlainJson& method, PlainJson& params) {
  if (method == "notifications/cancelled") {
    const auto found = call.api.mcp_calls.find(place_of(call, params["requestId"]));
    if (found != call.api.mcp_calls.end()) found->second.request_stop();
  }
  return {.status = 202};
}

Task<HttpResponse> post(Call& call) {
  check_origin(call.exchange);
  const std::string_view version = call.exchange.header("MCP-Protocol-Version");
  if (!version.empty() && std::ranges::count(kVersions, version) == 0) {
    co_return rpc_error({}, RpcError::invalid_request,
                        fmt::format("the protocol versions are: {}", fmt::join(kVersions, ", ")));
  }
  const std::string body = call.exchange.take_body();
  OrRefusal<PlainJson> parsed;
  std::function<void()> parse = [&] { parsed = parse_json(body); };
  co_await offload(call.caller.tenant, body.size(), std::move(parse));
  if (!parsed) co_return rpc_error({}, RpcError::parse, parsed.error().detail);

  PlainJson& message = *parsed;
  if (!message.is_object() || message["jsonrpc"] != "2.0")
    co_return rpc_error({}, RpcError::invalid_request, "send one JSON-RPC 2.0 message, and no batch");
  const PlainJson& id = message["id"];
  const PlainJson& method = message["method"];
  PlainJson& params = message["params"];
  if (!params.is_null() && !params.is_object())
    co_return rpc_error(id, RpcError::invalid_params, "params must be an object");
  const bool is_call = method == "tools/call" && !id.is_null();
  if (!is_call) std::ignore = authorise(call.api.keys, bearer_token(call.exchange), Route::run);
  if (id.is_null() || method.is_null()) co_return take_notice(call, method, params);
  if (method == "initialize") co_return initialize(id, params);
  if (method == "ping") co_return rpc_reply(id, "result", PlainJson::object());
  if (method == "tools/list") co_return rpc_reply(id, "result", list_tools(call));
  if (is_call) co_return co_await call_tool(call, id, params, std::ssize(body));
  co_return rpc_error(id, RpcError::unknown_method, fmt::format("there is no method {:.100}", method.dump()));
}

Task<HttpResponse> end_session(Call& call) {
  check_origin(call.exchange);
  call.api.tools.end_session(call.caller, session_of(call));
  co_return no_content();
}

}  // namespace

// A tool call takes any key as far as the service, so that its refusal is audited.
std::vector<Route> mcp_routes() {
  return {{"POST", "/mcp", post, Route::nothing_more, Route::any_key}, {"DELETE", "/mcp", end_session}};
}

}  // namespace sandfleet
