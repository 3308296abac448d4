// Shortening a tool's output. No cut falls inside a UTF-8 character.
#pragma once

#include <cstddef>
#include <string>

namespace sandfleet {

// False if the text was short enough.
bool cut_to(std::string& text, std::size_t most_bytes);

// Joins the start and the end of an output whose middle was dropped. Without a mark between them they could pass for
// a whole text, or for valid JSON. The mark takes its room from `head`.
[[nodiscard]] std::string joined_at_gap(std::string head, const std::string& tail);

}  // namespace sandfleet
