#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// In hex.
[[nodiscard]] std::string sha256(std::string_view bytes);

}  // namespace sandfleet
