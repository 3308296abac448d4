// A warm interpreter has started before a request's variables are known. These are the ones that it would overlook.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/template.hpp"

namespace sandfleet {

// Whether the variable has its effect only on an interpreter that starts with it, and then imports `preload`.
[[nodiscard]] bool needs_fresh_start(Runtime runtime, std::span<const std::string> preload, std::string_view name,
                                     std::string_view value);

// The name of the first such variable in `env` that the template's warm interpreter lacks, or nothing.
[[nodiscard]] std::string_view first_needing_fresh_start(const Template& spec, const Environment& env);

}  // namespace sandfleet
