// JSON that can be taken apart and written again with every digit of its numbers, and its keys in their order.
// A number that is not a 64-bit integer is kept as its text, in a binary value, which JSON itself has no use for.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace sandfleet {

using ExactJson = nlohmann::ordered_json;

// `text` must have passed `parse_json`, which bounds its depth and size. As there, a repeated key has its last value,
// so what is passed on is what a schema has checked.
[[nodiscard]] ExactJson parse_exact_json(std::string_view text);

[[nodiscard]] std::string exact_text(const ExactJson& value);

[[nodiscard]] bool is_number(const ExactJson& value);

}  // namespace sandfleet
