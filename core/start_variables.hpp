// A warm interpreter starts before a request's environment variables are known. These functions find the variables that
// it would miss, because they are read only at startup.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/template.hpp"

namespace sandfleet {

// Whether the variable takes effect only if it is set before the interpreter starts and imports `preload`.
[[nodiscard]] bool needs_fresh_start(Runtime runtime, std::span<const std::string> preload, std::string_view name,
                                     std::string_view value);

// Returns the name of the first such variable in `env` whose value differs from the template's. Empty if there is none.
[[nodiscard]] std::string_view first_needing_fresh_start(const Template& spec, const Environment& env);

}  // namespace sandfleet
