// JSON that can be parsed and written again with every digit of its numbers, and with its keys in their order. A number
// that is not a 64-bit integer is kept as text in the library's binary type, which JSON never uses otherwise.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace sandfleet {

using ExactJson = nlohmann::ordered_json;

// `text` must have passed `parse_json`, which bounds its depth and size. As in `parse_json`, a repeated key takes its
// last value, so the value that is passed on is the one that the schema checked.
[[nodiscard]] ExactJson parse_exact_json(std::string_view text);

[[nodiscard]] std::string exact_text(const ExactJson& value);

[[nodiscard]] bool is_number(const ExactJson& value);

}  // namespace sandfleet
