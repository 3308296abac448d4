#pragma once

#include <string>

#include "cli/commands/template/built_templates.hpp"
#include "cli/commands/template/options.hpp"

namespace sandfleet {

// Builds a template whose packages or root are a folder in `templates/`, tries it out, and writes its definition.
// Returns the name of that folder. If it throws, nothing has changed.
[[nodiscard]] std::string build_folder_template(const TemplateOptions& options, const DataFolder& data,
                                                const BuiltTemplates& templates);

}  // namespace sandfleet
