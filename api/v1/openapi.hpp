#pragma once

#include <string_view>

namespace sandfleet {

[[nodiscard]] std::string_view openapi_json();

}  // namespace sandfleet
