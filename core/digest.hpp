#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// Returns the digest as lower-case hex.
[[nodiscard]] std::string sha256(std::string_view bytes);

}  // namespace sandfleet
