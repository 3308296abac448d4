// A template as JSON, for the worker and for the records of long-lived sandboxes. Both are read by other releases, so a
// field keeps its name, and a missing field gets its default.
#pragma once

#include <nlohmann/json.hpp>

#include "core/template.hpp"

namespace sandfleet {

// Leaves out the settings of the template's pool, which say nothing about a sandbox.
[[nodiscard]] nlohmann::json template_to_json(const Template& spec);
// Throws nlohmann::json::exception.
[[nodiscard]] Template template_from_json(const nlohmann::json& json);

}  // namespace sandfleet
