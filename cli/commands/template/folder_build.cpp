#include "cli/commands/template/folder_build.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/client/client_daemon.hpp"
#include "cli/client/daemon_client.hpp"
#include "cli/commands/template/definition.hpp"
#include "cli/commands/template/installer.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

void fill(const TemplateOptions& options, const fs::path& folder) {
  if (!options.rootfs.empty()) unpack_root(existing_file(options.rootfs), folder);
  if (!options.requirements.empty()) install_python_packages(existing_file(options.requirements), folder);
  if (!options.package_json.empty()) install_node_packages(existing_file(options.package_json), folder);
}

// Runs an empty program in the new template, on a private daemon.
void try_folder(const TemplateOptions& options, const DataFolder& data, const fs::path& files) {
  Config config =
      load_config_with(options.config_file, data.templates_path(), options.name, folder_definition(options, files, {}));
  std::erase_if(config.templates, [&](const Template& spec) { return spec.name != options.name; });
  const PrivateDaemon daemon(std::move(config));
  const nlohmann::json result =
      send_json(daemon.address(), "POST", "/v1/runs", {{"template", options.name}, {"code", ""}});
  require(result.at("status") == "ok", "an empty program fails in it: " + result.value("stderr", ""));
}

}  // namespace

std::string build_folder_template(const TemplateOptions& options, const DataFolder& data,
                                  const BuiltTemplates& templates) {
  const fs::path home = fs::path(data.templates_path()) / fmt::format("{}@{}", options.name, random_hex(8));
  fs::create_directories(home / "files");
  defer_interrupts();
  try {
    fill(options, home / "files");
    try_folder(options, data, home / "files");
    require(interrupted_by() == 0, "interrupted");
    templates.write(options.name, folder_definition(options, home / "files", data.templates_path()));
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(home, ignored);
    throw;
  }
  return home.filename();
}

}  // namespace sandfleet
