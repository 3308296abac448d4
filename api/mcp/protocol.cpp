#include "api/mcp/protocol.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/base64.hpp"

namespace sandfleet::mcp {
namespace {

using nlohmann::json;

// Newest first. Only the first is stateless.
constexpr auto kRevisions =
    std::to_array<std::string_view>({"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"});
constexpr std::string_view kStatelessRevision = kRevisions[0];
constexpr std::string_view kLastSessionRevision = kRevisions[1];

constexpr const char* kRevisionHeader = "MCP-Protocol-Version";
constexpr const char* kRevisionField = "io.modelcontextprotocol/protocolVersion";
constexpr const char* kCapabilitiesField = "io.modelcontextprotocol/clientCapabilities";

bool is_known(std::string_view revision) { return std::ranges::count(kRevisions, revision) > 0; }

json server_info() { return {{"name", "sandfleet"}, {"version", SANDFLEET_VERSION}}; }
json server_capabilities() { return {{"tools", json::object()}}; }

// Null if `object` is no object, or lacks the member.
const json& member(const json& object, const char* name) {
  static const json absent;
  return object.contains(name) ? object[name] : absent;
}

std::string text_member(const json& object, const char* name) {
  const json& value = member(object, name);
  return value.is_string() ? value.get<std::string>() : "";
}

// Whether an id or a name is too large for the event loop to copy, compare and echo.
bool is_oversized(const json& value) {
  constexpr std::size_t kMostBytes = 16'384;
  return value.is_structured() || (value.is_string() && value.get_ref<const std::string&>().size() > kMostBytes);
}

bool has_oversized_name(const json& body) {
  const json& params = member(body, "params");
  return is_oversized(member(body, "id")) || is_oversized(member(body, "method")) ||
         is_oversized(member(params, "name")) || is_oversized(member(params, "requestId")) ||
         is_oversized(member(member(params, "_meta"), kRevisionField));
}

HttpResponse envelope(const json& id, const char* kind, json value, int status) {
  json whole{{"jsonrpc", "2.0"}, {"id", id}};
  whole[kind] = std::move(value);
  return {.status = status, .body = whole.dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace)};
}

HttpResponse unsupported_revision(const Message& request, std::string_view asked) {
  return envelope(request.id, "error",
                  {{"code", static_cast<int>(RpcError::unsupported_version)},
                   {"message", fmt::format("the protocol versions are: {}", fmt::join(kRevisions, ", "))},
                   {"data", {{"supported", kRevisions}, {"requested", asked.substr(0, 100)}}}},
                  400);
}

// A value that a header cannot hold comes as =?base64?...?=.
std::optional<std::string> decoded_header(std::string_view value) {
  constexpr std::string_view kStart = "=?base64?";
  constexpr std::string_view kEnd = "?=";
  if (!value.starts_with(kStart) || !value.substr(kStart.size()).ends_with(kEnd)) return std::string(value);
  return from_base64(std::string(value.substr(kStart.size(), value.size() - kStart.size() - kEnd.size())));
}

// A gateway may have routed or allowed the request by its headers, so they must say what the body says.
std::optional<HttpResponse> check_stateless_request(const HttpExchange& exchange, const Message& request) {
  const json& meta = member(request.params, "_meta");
  const std::string revision = text_member(meta, kRevisionField);
  if (revision.empty() || !member(meta, kCapabilitiesField).is_object()) {
    return error_reply(request, RpcError::invalid_params,
                       fmt::format("params._meta must have {} and {}", kRevisionField, kCapabilitiesField));
  }
  const auto mismatch = [&](std::string_view header, std::string_view field) {
    return error_reply(request, RpcError::header_mismatch, fmt::format("the header {} must repeat {}", header, field));
  };
  if (exchange.header(kRevisionHeader) != revision) return mismatch(kRevisionHeader, kRevisionField);
  if (exchange.header("Mcp-Method") != request.method) return mismatch("Mcp-Method", "method");
  if (request.method == "tools/call" &&
      decoded_header(exchange.header("Mcp-Name")) != text_member(request.params, "name")) {
    return mismatch("Mcp-Name", "params.name");
  }
  return std::nullopt;
}

}  // namespace

std::optional<HttpResponse> read_message(const HttpExchange& exchange, json body, Message& message) {
  if (member(body, "jsonrpc") != "2.0")
    return error_reply(message, RpcError::invalid_request, "send one JSON-RPC 2.0 message, and no batch");
  if (has_oversized_name(body)) {
    return error_reply(message, RpcError::invalid_request,
                       "an id, method, name or version must be a number, or a string of at most 16 KiB");
  }
  // A message with an id and no method is a client's response, which needs no answer either.
  if (body.contains("method")) message.id = std::move(body["id"]);
  message.method = text_member(body, "method");
  message.params = body["params"].is_null() ? json::object() : std::move(body["params"]);

  const std::string_view in_header = exchange.header(kRevisionHeader);
  const std::string in_body = text_member(member(message.params, "_meta"), kRevisionField);
  message.is_stateless =
      in_header == kStatelessRevision || in_body == kStatelessRevision || message.method == "server/discover";
  if (!in_header.empty() && !is_known(in_header)) return unsupported_revision(message, in_header);
  if (!in_body.empty() && !is_known(in_body)) return unsupported_revision(message, in_body);
  if (!message.params.is_object()) return error_reply(message, RpcError::invalid_params, "params must be an object");
  if (!message.is_stateless || message.id.is_null()) return std::nullopt;
  return check_stateless_request(exchange, message);
}

HttpResponse reply(const Message& request, json result) {
  if (request.is_stateless) {
    result["resultType"] = "complete";
    result["_meta"]["io.modelcontextprotocol/serverInfo"] = server_info();
  }
  return envelope(request.id, "result", std::move(result), 200);
}

HttpResponse error_reply(const Message& request, RpcError code, const std::string& text) {
  int status = request.id.is_null() || request.is_stateless ? 400 : 200;
  if (request.is_stateless && code == RpcError::unknown_method) status = 404;
  return envelope(request.id, "error", {{"code", static_cast<int>(code)}, {"message", text}}, status);
}

// The tools differ by tenant and can change at any reload, of which clients are not notified.
json with_cache_hints(const Message& request, json result) {
  if (request.is_stateless) result.update({{"ttlMs", 0}, {"cacheScope", "private"}});
  return result;
}

json handshake_result(const Message& request) {
  const std::string asked = text_member(request.params, "protocolVersion");
  const bool has_sessions = is_known(asked) && asked != kStatelessRevision;
  return {{"protocolVersion", has_sessions ? std::string_view(asked) : kLastSessionRevision},
          {"capabilities", server_capabilities()},
          {"serverInfo", server_info()}};
}

json discovery_result() { return {{"supportedVersions", kRevisions}, {"capabilities", server_capabilities()}}; }

}  // namespace sandfleet::mcp
