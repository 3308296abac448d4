#include "cli/commands/template/folder_build.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "cli/client/client_daemon.hpp"
#include "cli/client/daemon_client.hpp"
#include "cli/commands/template/definition.hpp"
#include "cli/commands/template/installer.hpp"
#include "cli/commands/template/pinned_folder.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

void fill(const TemplateOptions& options, const fs::path& folder) {
  if (!options.rootfs.empty()) unpack_root(existing_file(options.rootfs), folder);
  if (!options.requirements.empty()) install_python_packages(file_in_its_folder(options.requirements), folder);
  if (!options.package_json.empty()) install_node_packages(file_in_its_folder(options.package_json), folder);
}

// Runs an empty program in the new template, on a private daemon.
void try_folder(const TemplateOptions& options, const DataFolder& data, const fs::path& files, bool is_anothers) {
  Config config =
      load_config_with(options.config_file, data.templates_path(), options.name, folder_definition(options, files, {}));
  std::erase_if(config.templates, [&](const Template& spec) { return spec.name != options.name; });
  // The data folder's owner may have defined the template's parent, and must not choose what root mounts.
  for (Template& spec : config.templates) {
    if (is_anothers) spec.mounts.clear();
  }
  const PrivateDaemon daemon(std::move(config));
  const nlohmann::json result =
      send_json(daemon.address(), "POST", "/v1/runs", {{"template", options.name}, {"code", ""}});
  require(result.at("status") == "ok", "an empty program fails in it: " + result.value("stderr", ""));
}

}  // namespace

std::string build_folder_template(const TemplateOptions& options, const DataFolder& data,
                                  const BuiltTemplates& templates) {
  const fs::path home = fs::path(data.templates_path()) / fmt::format("{}@{}", options.name, random_hex(8));
  std::optional<PinnedFolder> pinned;
  if (templates.is_anothers()) pinned.emplace(data.templates_path(), home.filename() / "files", 0755);
  const fs::path files = pinned ? pinned->path() : home / "files";
  fs::create_directories(files);
  defer_interrupts();
  try {
    fill(options, files);
    try_folder(options, data, files, templates.is_anothers());
    checked(::syncfs(open_file(files, O_RDONLY).get()), "syncing the template's files");  // The old ones go next.
    require(interrupted_by() == 0, "interrupted");
    templates.write(options.name, folder_definition(options, home / "files", data.templates_path()));
  } catch (...) {
    pinned.reset();
    std::error_code ignored;
    fs::remove_all(home, ignored);
    throw;
  }
  return home.filename();
}

}  // namespace sandfleet
