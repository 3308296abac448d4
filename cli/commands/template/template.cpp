// `sandfleet template`: builds, removes and lists templates.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <toml++/toml.h>

#include <boost/algorithm/string/trim.hpp>
#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "cli/client/client_daemon.hpp"
#include "cli/client/daemon_client.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/template/installer.hpp"
#include "cli/flags/require.hpp"
#include "daemon/config/templates.hpp"
#include "daemon/data_folder.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// The flags as given. docs/templates.md describes them.
struct TemplateOptions {
  std::string action;
  std::string name;
  std::string requirements;
  std::string package_json;
  std::string rootfs;
  std::vector<std::string> preload;
  std::string runtime;
  std::string parent = "workspace";
  std::string data_dir;
  std::string config_file;
};

fs::path existing_file(const std::string& path) {
  require(fs::is_regular_file(path), path + " is missing, or not a regular file");
  return fs::canonical(path);
}

void fill(const TemplateOptions& options, const fs::path& folder) {
  if (!options.rootfs.empty()) unpack_root(existing_file(options.rootfs), folder);
  if (!options.requirements.empty()) install_python_packages(existing_file(options.requirements), folder);
  if (!options.package_json.empty()) install_node_packages(existing_file(options.package_json), folder);
}

std::string runtime_for(const TemplateOptions& options, const fs::path& folder) {
  if (!options.runtime.empty()) return options.runtime;
  if (options.rootfs.empty()) return options.requirements.empty() ? "node" : "python";
  for (const auto& [runtime, program] : {std::pair{"python", "python3"}, {"node", "node"}, {"bash", "bash"}}) {
    for (const char* place : {"usr/local/bin", "usr/bin", "bin"}) {
      if (!fs::is_symlink(folder / place) && fs::exists(fs::symlink_status(folder / place / program))) return runtime;
    }
  }
  return "sh";
}

// The text of the template's definition, for a file in the folder `place`. It names `files` relative to that folder, so
// that the data folder can be moved.
std::string definition_of(const TemplateOptions& options, const fs::path& files, const fs::path& place) {
  toml::table definition{{"extends", options.parent},
                         {options.rootfs.empty() ? "packages" : "root", files.lexically_relative(place).string()}};
  const std::string runtime = runtime_for(options, files);
  toml::array preload;
  for (const std::string& modules : options.preload) {
    std::istringstream list(modules);
    for (std::string module; std::getline(list, module, ',');) preload.push_back(boost::trim_copy(module));
  }
  if (runtime == "python") preload.push_back("sandfleet_kernel");
  definition.insert("preload", preload);
  if (runtime == "sh") {
    definition.insert("command", toml::array{"sh", "main.sh"});
    definition.insert("main_file", "main.sh");
  } else {
    definition.insert("runtime", runtime);
  }
  return (std::ostringstream() << definition << '\n').str();
}

// Runs an empty program in the new template, on a private daemon. `trial` is a folder of built templates that has only
// this one.
void try_out(const TemplateOptions& options, const fs::path& trial) {
  Config config = load_config(options.config_file, trial);
  std::erase_if(config.templates, [&](const Template& spec) { return spec.name != options.name; });
  const PrivateDaemon daemon(std::move(config));
  const nlohmann::json result =
      send_json(daemon.address(), "POST", "/v1/runs", {{"template", options.name}, {"code", ""}});
  require(result.at("status") == "ok", "an empty program fails in it: " + result.value("stderr", ""));
}

// Removes the template's builds, except `but`. A build that a daemon has locked is left for a later call. The wait
// gives the daemon time to replace the warm sandboxes that hold the lock.
void remove_builds(const fs::path& templates, const std::string& name, const fs::path& but) {
  for (const fs::directory_entry& entry : fs::directory_iterator(templates)) {
    const fs::path& build = entry.path();
    if (!build.filename().string().starts_with(name + "@") || build == but) continue;
    const UniqueFd files(::open((build / "files").c_str(), O_RDONLY | O_CLOEXEC));
    const auto is_in_use = [&] { return files && ::flock(files.get(), LOCK_EX | LOCK_NB) < 0; };
    for (int attempt = 0; attempt < 30 && is_in_use(); ++attempt)
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (is_in_use()) {
      fmt::print(stderr, "sandfleet: {} stays, as sandboxes still use it\n", build.string());
    } else {
      fs::remove_all(build);
    }
  }
}

void reload_daemon(const DataFolder& data) {
  const pid_t daemon = data.holder().value_or(0);
  const std::optional<std::string> url = data.live_url();
  const std::optional<std::string> key = environment_variable("SANDFLEET_API_KEY");
  if (daemon <= 0 || !url) return;
  const DaemonAddress address{*url, key.value_or(data.read_key().value_or(""))};
  const auto reloads = [&] { return get_json(address, "/v1/pools"); };
  const nlohmann::json before = reloads().at("reloads");
  ::kill(daemon, SIGHUP);
  for (int attempt = 0; attempt < 100 && reloads().at("reloads") == before; ++attempt)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const nlohmann::json error = reloads().at("reload_error");
  require(error.is_null(), "that is done, but the daemon did not reload: " + error.dump());
}

void build(const TemplateOptions& options, const DataFolder& data) {
  require(options.rootfs.empty() != (options.requirements.empty() && options.package_json.empty()),
          "give --requirements, --package-json or both, or else --rootfs");
  require(options.parent != options.name, "a template cannot extend itself: choose another name, or --extends");
  data.create();
  ::umask(022);  // The daemon may run as another user than the builder. The data folder's own mode keeps others out.
  const fs::path templates = data.templates_path();
  const fs::path home = templates / fmt::format("{}@{}", options.name, random_hex(8));
  const std::string file_name = options.name + ".toml";
  fs::create_directories(home / "files");
  defer_interrupts();
  try {
    fill(options, home / "files");
    write_file(home / file_name, definition_of(options, home / "files", home));
    try_out(options, home);
    write_file(home / file_name, definition_of(options, home / "files", templates));
    require(interrupted_by() == 0, "interrupted");
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(home, ignored);
    throw;
  }
  fs::rename(home / file_name, templates / file_name);
  reload_daemon(data);
  remove_builds(templates, options.name, home);
  fmt::print("Built the template {0}. Try: sandfleet shell --template {0}\n", options.name);
}

void remove_built(const TemplateOptions& options, const DataFolder& data) {
  require(fs::remove(fs::path(data.templates_path()) / (options.name + ".toml")),
          "no template was built as " + options.name);
  reload_daemon(data);
  remove_builds(data.templates_path(), options.name, {});
}

int manage(const TemplateOptions& options) {
  const DataFolder data(options.data_dir);
  if (options.action == "list") {
    for (const Template& spec : load_config(options.config_file, data.templates_path()).templates)
      fmt::print("{}\n", spec.name);
    return 0;
  }
  require(options.action == "build" || options.action == "remove", "give build NAME, remove NAME or list");
  require(is_plain_name(options.name) && !options.name.starts_with('.'),
          "give a name of up to 64 letters, digits, '.', '_' and '-'");
  (options.action == "build" ? build : remove_built)(options, data);
  return 0;
}

}  // namespace

Action declare_template(Flags& flags) {
  auto options = std::make_shared<TemplateOptions>();
  flags.add("ACTION", &options->action, "build, remove or list");
  flags.add("NAME,--name", &options->name, "The template");
  flags.add("--requirements FILE", &options->requirements, "A requirements.txt to install");
  flags.add("--package-json FILE", &options->package_json, "A package.json whose dependencies to install");
  flags.add("--rootfs FILE", &options->rootfs, "A tar file from `docker export`, in place of this host's /usr");
  flags.add("--preload MODULE,...", &options->preload, "Modules to import ahead of each run");
  flags.add("--runtime NAME", &options->runtime, "python, node, bash or sh (the first that is there)");
  flags.add("--extends NAME", &options->parent, "The template whose limits it takes (workspace)");
  flags.add_data_dir(options->data_dir);
  flags.add_config(options->config_file);
  return [options] { return manage(*options); };
}

}  // namespace sandfleet
