// Where a sandbox finds its template's `packages`: Python's in the folder that `sudo pip install` writes to, and Node's
// in /node_modules. So they need no variable, and stay out of a virtual environment.
#pragma once

#include <string>
#include <vector>

namespace sandfleet {

// Node looks for modules in every folder above the program's, for `import` as for `require`.
inline constexpr const char* kNodePackages = "/node_modules";

// The place of Python's packages in a sandbox. They take over the system's site folder, whose own packages move into a
// subfolder that comes next on Python's path. Merging the two could mix two versions of one package.
struct PythonSite {
  std::string folder;

  [[nodiscard]] std::string systems_packages() const { return folder + "/system-packages"; }
  [[nodiscard]] std::string path_file() const { return systems_packages() + ".pth"; }
  [[nodiscard]] std::string path_file_text() const {
    return "import site; site.addsitedir('" + systems_packages() + "')\n";
  }
};

// What a `packages` folder holds.
struct TemplatePackages {
  std::string folder;                       // Empty if the template has none.
  std::vector<std::string> python_entries;  // The names in `python`.
  std::vector<std::string> python_scripts;  // The names in `python/bin`.
  PythonSite site;                          // Only if there are `python_entries`.
  bool has_node_modules = false;
};

// Reads the folder `packages`, for the system whose root is at `system`, which is empty for the host's. Follows no
// link below either, as install scripts wrote them. Throws if the system has no place for Python's packages.
[[nodiscard]] TemplatePackages read_template_packages(const std::string& packages, const std::string& system);

}  // namespace sandfleet
