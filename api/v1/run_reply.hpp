#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>

#include "api/http/message.hpp"
#include "core/run.hpp"

namespace sandfleet {

// `output` is indexed by OutputStream.
[[nodiscard]] std::string run_reply_json(const RunResult& result, std::array<std::string, 2> output, bool is_text);

[[nodiscard]] nlohmann::ordered_json denials_json(std::span<const Denial> denials);

[[nodiscard]] std::string output_event(OutputStream stream, std::string bytes, bool is_text);

// Sends an `output_event`, and completes when the client is ready for more.
[[nodiscard]] Task<> send_output(HttpExchange& exchange, Output output, bool is_text);

}  // namespace sandfleet
