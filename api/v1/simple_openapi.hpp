#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// Rewrites an OpenAPI description for generators that make a class of each named schema, and give each operation one
// type of reply. Every object gets a name, and an operation that can answer with JSON loses its event stream.
[[nodiscard]] std::string simple_openapi(std::string_view description);

}  // namespace sandfleet
