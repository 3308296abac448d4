// The text of a built template's definition, which is a template's table as the config has them.
#pragma once

#include <filesystem>
#include <string>

#include "cli/commands/template/options.hpp"
#include "images/image_facts.hpp"

namespace sandfleet {

// For a template whose packages or root are in the folder `files`. The text is for a file in the folder `place`, and
// names `files` relative to that, so that the data folder can be moved. With an empty `place` the path is absolute.
[[nodiscard]] std::string folder_definition(const TemplateOptions& options, const std::filesystem::path& files,
                                            const std::filesystem::path& place);

// For a template of an image. Throws if the image lacks the program that would run the template's code.
[[nodiscard]] std::string image_definition(const TemplateOptions& options, const ImageFacts& image,
                                           bool has_writable_root);

// Stands in for an image's template until the image is there, so that the config can be read.
[[nodiscard]] std::string provisional_definition(const TemplateOptions& options, bool has_writable_root);

}  // namespace sandfleet
