// JSON that a program wrote is checked and passed on as text. Parsing it and writing it again would round its large
// numbers, sort its keys and refuse half of a surrogate pair.
#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// Whether `text` is exactly one value by the grammar of RFC 8259, in UTF-8. Takes linear time, at any depth.
[[nodiscard]] bool is_json(std::string_view text);

// As `is_json`, but also requires printable ASCII and at most 64 levels, so that `text` can be embedded in any reply or
// event.
[[nodiscard]] bool is_one_line_ascii_json(std::string_view text);

// Adds a member at the end of `object`, which is the compact text of a JSON object. `name` must need no escaping, and
// `value` must be JSON.
void append_member(std::string& object, std::string_view name, std::string_view value);

}  // namespace sandfleet
