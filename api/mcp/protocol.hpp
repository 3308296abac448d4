// JSON-RPC, and what differs between the revisions of MCP. Up to 2025-11-25 a client opens a session with
// `initialize`. From 2026-07-28 the protocol is stateless: each request names its revision in `params._meta`, and
// repeats a few of its fields in headers.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "api/http/message.hpp"

namespace sandfleet::mcp {

enum class RpcError : std::int16_t {
  parse = -32700,
  invalid_request = -32600,
  unknown_method = -32601,
  invalid_params = -32602,
  header_mismatch = -32020,
  unsupported_version = -32022
};

struct Message {
  nlohmann::json id;  // Null for a notification.
  std::string method;
  nlohmann::json params;  // Always an object.
  bool is_stateless = false;
};

// Takes apart a parsed body, and checks it against its revision's rules. Returns an error reply if the body breaks
// them.
[[nodiscard]] std::optional<HttpResponse> read_message(const HttpExchange& exchange, nlohmann::json body,
                                                       Message& message);

[[nodiscard]] HttpResponse reply(const Message& request, nlohmann::json result);
[[nodiscard]] HttpResponse error_reply(const Message& request, RpcError code, const std::string& text);

// Adds the hints on caching that a stateless result of `server/discover` or `tools/list` must have.
[[nodiscard]] nlohmann::json with_cache_hints(const Message& request, nlohmann::json result);

// The results of `initialize` and of `server/discover`.
[[nodiscard]] nlohmann::json handshake_result(const Message& request);
[[nodiscard]] nlohmann::json discovery_result();

}  // namespace sandfleet::mcp
