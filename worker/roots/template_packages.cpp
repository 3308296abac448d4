#include "worker/roots/template_packages.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// Whether `path` below `root` is a folder, with no link on the way.
bool is_plain_folder(fs::path root, const fs::path& path) {
  for (const fs::path& step : path.relative_path()) {
    root /= step;
    if (!fs::is_directory(fs::symlink_status(root))) return false;
  }
  return true;
}

std::vector<std::string> names_in(const fs::path& root, const char* folder) {
  std::vector<std::string> names;
  if (!is_plain_folder(root, folder)) return names;
  for (const fs::path& entry : fs::directory_iterator(root / folder)) names.push_back(entry.filename());
  return names;
}

// Such as "python3.11". If the link `python3` does not say which is the system's, any may be, and the newest is first.
std::vector<std::string> python_names(const fs::path& system) {
  for (const char* folder : {"usr/local/bin", "usr/bin"}) {
    if (!is_plain_folder(system, folder) || !fs::is_symlink(system / folder / "python3")) continue;
    const std::string name = fs::read_symlink(system / folder / "python3").filename();
    if (name.starts_with("python3.") && name.find_first_not_of("0123456789", 8) == std::string::npos) return {name};
  }
  std::vector<std::string> names;
  for (int minor = 40; minor >= 0; --minor) names.push_back(fmt::format("python3.{}", minor));
  return names;
}

// The places are those of Debian, of a Python built from source, of Fedora, and of most other systems.
PythonSite find_python_site(const fs::path& system) {
  for (const std::string& python : python_names(system)) {
    for (const std::string& folder :
         {"/usr/local/lib/" + python + "/dist-packages", "/usr/local/lib/" + python + "/site-packages",
          "/usr/lib64/" + python + "/site-packages", "/usr/lib/" + python + "/site-packages"}) {
      if (is_plain_folder(system, folder)) return {folder};
    }
  }
  if (is_plain_folder(system, "/usr/lib/python3/dist-packages")) return {"/usr/lib/python3/dist-packages"};
  throw std::runtime_error("it has Python packages, but its /usr has no Python with a site-packages folder");
}

}  // namespace

TemplatePackages read_template_packages(const std::string& packages, const std::string& system) {
  TemplatePackages found{.folder = packages,
                         .python_entries = names_in(packages, "python"),
                         .python_scripts = names_in(packages, "python/bin"),
                         .has_node_modules = is_plain_folder(packages, kNodePackages)};
  if (!found.python_entries.empty()) found.site = find_python_site(system + "/");
  return found;
}

}  // namespace sandfleet
