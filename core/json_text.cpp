#include "core/json_text.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace sandfleet {
namespace {

// Checks the limits in one pass. The library's parser callback could do this, but takes quadratic time on a long list.
OrRefusal<void> check_shape(std::string_view text, JsonLimits most) {
  int depth = 0;
  int values = 1;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      is_in_string = !is_in_string;
    } else if (is_in_string) {
      if (c == '\\') ++at;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > most.depth) {
      return refuse(RefusalCode::malformed_json, fmt::format("the body is nested deeper than {} levels", most.depth));
    } else if (c == ',' && ++values > most.values) {
      return refuse(RefusalCode::malformed_json, fmt::format("the body has more than {} values", most.values));
    }
  }
  return {};
}

}  // namespace

OrRefusal<nlohmann::json> parse_json(std::string_view text, JsonLimits most) {
  if (auto shape = check_shape(text, most); !shape) return tl::make_unexpected(std::move(shape.error()));
  try {
    return OrRefusal<nlohmann::json>(tl::in_place, nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    // Drop the library's error tag, and its quotation of the input, which may be megabytes long.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);
    cause = cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 300));
    return refuse(RefusalCode::malformed_json, fmt::format("the body is not JSON: {}", cause));
  }
}

std::string to_text(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace sandfleet
