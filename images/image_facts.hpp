#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/template.hpp"
#include "images/draft.hpp"
#include "images/oci_layout.hpp"

namespace sandfleet {

// What a template needs to know about an image, with Docker's defaults filled in.
struct ImageFacts {
  std::string id;
  std::string user;
  std::string work_folder;
  Environment env;
  std::vector<std::string> unusable_variables;  // The names in its ENV that a template's `env` cannot have.
  std::set<std::string> programs;               // Those of python3, node, bash and sh that are on its PATH.
};

// Looks into an image of the draft's store. It mounts the image for a moment, so the process must have a mount
// namespace of its own. Throws if the image's user does not exist.
[[nodiscard]] ImageFacts examine_image(Draft& draft, const std::string& id, const ImageConfig& config);

}  // namespace sandfleet
