// Paths in a sandbox, a volume or an image, as text: nothing here reads a file system or follows a link.
#pragma once

#include <filesystem>
#include <string>

namespace sandfleet {

// Without `.`, `..` and doubled slashes, and without a slash at its end unless it is the root.
[[nodiscard]] inline std::string normal_path(const std::filesystem::path& path) {
  // `lexically_normal` leaves a path of nothing but slashes as it is.
  if (path.has_root_directory() && !path.has_relative_path()) return "/";
  std::string normal = path.lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

// Both are normal paths, and `folder` is not the root.
[[nodiscard]] inline bool is_at_or_below(const std::string& path, const std::string& folder) {
  return (path + '/').starts_with(folder + '/');
}

}  // namespace sandfleet
