// Truncating a tool's output, never inside a UTF-8 character.
#pragma once

#include <cstddef>
#include <string>

namespace sandfleet {

// Returns whether the text had to be truncated.
bool truncate_to(std::string& text, std::size_t most_bytes);

// Joins the start and the end of an output whose middle was dropped, with a marker between them. Without the marker
// they could pass for a complete text, or for valid JSON. `head` is shortened to make room for the marker.
[[nodiscard]] std::string joined_at_gap(std::string head, const std::string& tail);

}  // namespace sandfleet
