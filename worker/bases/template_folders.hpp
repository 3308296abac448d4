#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/template.hpp"
#include "os/unique_fd.hpp"
#include "worker/bases/host_ids.hpp"

namespace sandfleet {

// A folder of the host that a template names. The worker resolves its path only once, with the daemon's rights, and
// uses the descriptor from then on.
struct TemplateFolder {
  std::string path;
  UniqueFd file;  // Not open if the template names no such folder.
};

// A template's folders, which its base holds. `root` and `packages` are locked meanwhile, so that `sandfleet template`
// does not delete them.
struct TemplateFolders {
  TemplateFolder root;
  TemplateFolder packages;
  std::vector<TemplateFolder> mounts;  // In the order of the template's.
};

// Blocks. Throws if a folder is missing, out of the daemon's reach, or would show the worker's own folder.
[[nodiscard]] TemplateFolders open_template_folders(const Template& spec, const std::optional<DaemonIds>& daemon);

}  // namespace sandfleet
