// Reading and writing JSON of any size for a request. What is large is done off the event loop: see async/offload.hpp.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "api/common/fields.hpp"
#include "api/http/message.hpp"

namespace sandfleet {

// The weight, for `offload`, of writing `text` as a JSON string, and of building or writing `value`.
[[nodiscard]] std::size_t text_weight(std::string_view text);
[[nodiscard]] std::size_t json_weight(const nlohmann::ordered_json& value);

// The weight of building and writing one object of a list, such as a file's entry, without its long strings.
inline constexpr std::size_t kListItemWeight = 512;

// Takes the request's body and parses it. Throws Refused.
[[nodiscard]] Task<Fields> read_fields(HttpExchange& exchange);

// Like `Fields::base64`, but decodes a large field off the event loop.
[[nodiscard]] Task<std::optional<std::string>> read_base64(HttpExchange& exchange, Fields& fields, std::string name);

// Returns the text that `write` makes. `write` may run on another thread, and should free its large input there too.
[[nodiscard]] Task<std::string> render(HttpExchange& exchange, std::size_t weight, std::function<std::string()> write);

[[nodiscard]] Task<HttpResponse> large_json_reply(HttpExchange& exchange, nlohmann::ordered_json body,
                                                  int status = 200);

// Sends what `write` makes as a part of a stream, and completes when the client is ready for more.
[[nodiscard]] Task<> render_part(HttpExchange& exchange, std::string_view content_type, std::size_t weight,
                                 std::function<std::string()> write);

}  // namespace sandfleet
