#pragma once

#include "cli/commands/template/built_templates.hpp"
#include "cli/commands/template/options.hpp"
#include "cli/commands/template/pinned_folder.hpp"

namespace sandfleet {

// Makes the image of --image or --dockerfile, tries its template out, and writes the template's definition. If it
// throws, the old template is as it was.
void build_image_template(const TemplateOptions& options, const DataFolder& data, const BuiltTemplates& templates,
                          const PinnedFolder& store);

}  // namespace sandfleet
