#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

[[nodiscard]] std::string to_base64(std::string_view bytes);

// Accepts line breaks and missing padding. Returns nothing if `text` is not base64.
[[nodiscard]] std::optional<std::string> from_base64(std::string text);

}  // namespace sandfleet
