// Parsing untrusted JSON within limits, and writing JSON that may hold any bytes.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "core/outcome.hpp"

namespace sandfleet {

struct JsonLimits {
  int depth = 16;
  int values = 20'000;
};

// Refuses text that is nested too deeply or has too many values, before building anything in memory.
[[nodiscard]] OrRefusal<nlohmann::json> parse_json(std::string_view text, JsonLimits most = {});

// Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string to_text(const nlohmann::ordered_json& value);

}  // namespace sandfleet
