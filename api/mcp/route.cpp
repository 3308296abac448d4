#include "api/mcp/route.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "api/common/tool_calls.hpp"
#include "api/mcp/content.hpp"
#include "api/mcp/protocol.hpp"
#include "async/offload.hpp"
#include "core/at_exit.hpp"
#include "core/digest.hpp"
#include "core/json_text.hpp"
#include "os/random.hpp"
#include "services/tools/tool_service.hpp"

namespace sandfleet::mcp {
namespace {

constexpr const char* kSessionHeader = "Mcp-Session-Id";
constexpr std::size_t kMostSessionBytes = 128;
constexpr std::size_t kTagDigits = 8;
constexpr std::size_t kSessionDigits = 32;

// A stateless client has no session, so it names its sandbox in this argument, with a handle that it was given.
constexpr const char* kHandleArgument = "sandbox";
constexpr std::size_t kHandleDigits = 16;

// A session id is only the name of one of the tenant's sandboxes. So the daemon keeps no list of sessions, and no
// session id is ever unknown.
std::string session_of(const Call& call) {
  const std::string_view given = call.exchange.header(kSessionHeader);
  return given.empty() ? call.caller.key_id : std::string(given.substr(0, kMostSessionBytes));
}

// Stands for the name that a client gives itself.
std::string client_tag(const nlohmann::json& fields, const char* info_field) {
  const auto info = fields.find(info_field);
  const bool has_name = info != fields.end() && info->contains("name") && info->at("name").is_string();
  return sha256(has_name ? info->at("name").get_ref<const std::string&>().substr(0, 100) : "").substr(0, kTagDigits);
}

// A client with sessions gives its name only in `initialize`, so each session id begins with its tag and a hyphen.
std::string client_of(const Call& call, const Message& request) {
  const std::string_view session = call.exchange.header(kSessionHeader);
  if (session.find('-') == kTagDigits && session.size() == kTagDigits + 1 + kSessionDigits)
    return call.caller.key_id + std::string(session.substr(0, kTagDigits));
  if (!request.is_stateless) return call.caller.key_id;
  return call.caller.key_id + client_tag(request.params.at("_meta"), "io.modelcontextprotocol/clientInfo");
}

// The key in `mcp_calls` by which a cancellation finds its call.
std::string call_key(const Call& call, const nlohmann::json& id) {
  return fmt::format("{}\n{}\n{}", call.caller.tenant, session_of(call), id.dump());
}

bool is_loopback_origin(std::string_view origin) {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  std::string_view host = origin.substr(origin.find("//") + 2);
  if (const std::size_t colon = host.find_last_not_of("0123456789"); colon != host.npos && host[colon] == ':')
    host = host.substr(0, colon);
  return host == "localhost" || host == "127.0.0.1" || host == "[::1]";
}

// A page whose name has been made to point at this host sends that name as both its Origin and the Host. So an origin
// is compared only with names that the operator chose.
void check_origin(const Call& call) {
  const std::string origin = boost::to_lower_copy(std::string(call.exchange.header("Origin")));
  if (origin.empty() || is_loopback_origin(origin)) return;
  if (std::ranges::count(call.api.mcp_origins, origin) > 0) return;
  throw Refused(RefusalCode::forbidden, fmt::format("the origin {:.200} is not in mcp.allowed_origins", origin));
}

nlohmann::json list_tools(const Call& call, const Message& request) {
  nlohmann::json tools = nlohmann::json::array();
  for (const auto& tool : call.api.tools.tools_for(call.caller, /*has_session=*/true)) {
    if (tool->is_blocked) continue;
    nlohmann::json& listed = tools.emplace_back(mcp_tool(*tool));
    if (!request.is_stateless || !tool->uses_session_sandbox) continue;
    listed["inputSchema"]["properties"][kHandleArgument] = {
        {"type", "string"},
        {"description",
         "The handle of the sandbox to work in. Always pass it once a result has given you one, or you get a new "
         "sandbox. A sandbox ends when it goes unused for a while."}};
  }
  return with_cache_hints(request, {{"tools", tools}});
}

bool uses_session_sandbox(const Call& call, const std::string& tool_name) {
  return std::ranges::any_of(call.api.tools.tools_for(call.caller, /*has_session=*/true),
                             [&](const auto& tool) { return tool->uses_session_sandbox && tool->name == tool_name; });
}

// A handle must look like those that the daemon makes. If a model could invent a name, two conversations could invent
// the same name and share a sandbox.
bool is_handle(const nlohmann::json& value) {
  const auto* text = value.get_ptr<const std::string*>();
  return text != nullptr && text->size() == kHandleDigits && text->find_first_not_of("0123456789abcdef") == text->npos;
}

// Chooses the sandbox of a stateless call. One key may serve many conversations, so the key cannot name the sandbox.
// Returns the handle if it is new.
std::optional<std::string> choose_session_sandbox(const Call& call, ToolCall& asked) {
  nlohmann::json& arguments = *asked.arguments;
  if (!arguments.is_object() || !uses_session_sandbox(call, asked.tool_name)) return std::nullopt;
  const nlohmann::json handle = std::move(arguments[kHandleArgument]);
  arguments.erase(kHandleArgument);
  if (is_handle(handle)) {
    asked.session = handle.get<std::string>();
    return std::nullopt;
  }
  // `sandfleet mcp` sends a session of its own, so that its sandbox ends when it does.
  if (handle.is_null() && !call.exchange.header(kSessionHeader).empty()) return std::nullopt;
  if (handle.is_null() && asked.tool_name != "sandbox_reset") return asked.session = random_hex(kHandleDigits);
  asked.arguments = refuse(RefusalCode::invalid_arguments, "sandbox: must be a handle that an earlier result gave");
  return std::nullopt;
}

void add_handle(nlohmann::json& result, const std::string& handle) {
  result["content"].push_back(
      {{"type", "text"},
       {"text", fmt::format(R"(To go on in this sandbox, pass "{}": "{}" in later calls.)", kHandleArgument, handle)}});
  result["_meta"]["sandfleet/sandbox"] = handle;
}

Task<HttpResponse> call_tool(Call& call, Message& request, std::string_view body) {
  nlohmann::json& params = request.params;
  if (!params["name"].is_string())
    co_return error_reply(request, RpcError::invalid_params, "params.name must name a tool");
  const std::stop_source cancel;
  const std::stop_callback on_hangup(call.exchange.cancellation(), [&cancel] { cancel.request_stop(); });
  const AtExit forget([&call, place = call.api.mcp_calls.emplace(call_key(call, request.id), cancel)] {
    call.api.mcp_calls.erase(place);
  });

  ToolCall asked{.caller = call.caller,
                 .tool_name = params["name"],
                 .size_bytes = std::ssize(body),
                 .session = session_of(call),
                 .client = client_of(call, request),
                 .cancel = cancel.get_token(),
                 .request_text = body,
                 .arguments_pointer = "/params/arguments"};
  asked.arguments = params["arguments"].is_null() ? nlohmann::json::object() : std::move(params["arguments"]);
  std::optional<std::string> new_handle = request.is_stateless ? choose_session_sandbox(call, asked) : std::nullopt;
  OrRefusal<ToolResult> result = co_await call_and_count(call.api, std::move(asked));
  if (new_handle && !call.api.tools.has_sandbox(call.caller, *new_handle)) new_handle.reset();

  // A stateless call that its client cancelled must get no answer.
  HttpResponse response{.status = 202};
  if (request.is_stateless && cancel.stop_requested() && !call.exchange.cancellation().stop_requested())
    co_return response;
  const std::size_t bytes = result ? result->bytes() : 0;
  std::function<void()> write = [&] {
    nlohmann::json content = mcp_result(std::move(result));
    if (new_handle) add_handle(content, *new_handle);
    response = reply(request, std::move(content));
  };
  co_await offload(call.caller.tenant, bytes, std::move(write));
  co_return response;
}

HttpResponse take_notification(Call& call, Message& notification) {
  // Without a session, request ids do not tell one key's clients apart. A stateless client cancels by hanging up.
  const bool can_find_call = !notification.is_stateless || !call.exchange.header(kSessionHeader).empty();
  if (notification.method == "notifications/cancelled" && can_find_call) {
    const auto found = call.api.mcp_calls.find(call_key(call, notification.params["requestId"]));
    if (found != call.api.mcp_calls.end()) found->second.request_stop();
  }
  return {.status = 202};
}

// Answers any message but a tool call.
HttpResponse answer(Call& call, Message& request) {
  if (request.id.is_null()) return take_notification(call, request);
  if (request.method == "tools/list") return reply(request, list_tools(call, request));
  if (request.method == "server/discover") return reply(request, with_cache_hints(request, discovery_result()));
  if (!request.is_stateless && request.method == "ping") return reply(request, nlohmann::json::object());
  if (!request.is_stateless && request.method == "initialize") {
    HttpResponse response = reply(request, handshake_result(request));
    response.headers.emplace_back(kSessionHeader,
                                  client_tag(request.params, "clientInfo") + "-" + random_hex(kSessionDigits));
    return response;
  }
  return error_reply(request, RpcError::unknown_method, fmt::format("there is no method {:.100}", request.method));
}

Task<HttpResponse> post_message(Call& call) {
  check_origin(call);
  const std::string body = call.exchange.take_body();
  OrRefusal<nlohmann::json> parsed;
  std::function<void()> parse = [&] { parsed = parse_json(body); };
  co_await offload(call.caller.tenant, body.size(), std::move(parse));
  Message request;
  if (!parsed) co_return error_reply(request, RpcError::parse, parsed.error().detail);
  if (auto refusal = read_message(call.exchange, std::move(*parsed), request)) co_return std::move(*refusal);
  if (request.method == "tools/call" && !request.id.is_null()) co_return co_await call_tool(call, request, body);
  std::ignore = authorise(call.api.keys, bearer_token(call.exchange), Route::run);
  co_return answer(call, request);
}

Task<HttpResponse> end_session(Call& call) {
  check_origin(call);
  const std::string session = session_of(call);
  co_await call.api.tools.end_session(call.caller, session);
  co_return no_content();
}

}  // namespace

// POST accepts any key and leaves a tool call's check to ToolService, so that a refusal is in the audit.
std::vector<Route> routes() {
  return {{"POST", "/mcp", post_message, Route::nothing_more, Route::any_key}, {"DELETE", "/mcp", end_session}};
}

}  // namespace sandfleet::mcp
