// `sandfleet serve`: loads the config and runs the daemon.
#include <csignal>
#include <filesystem>
#include <memory>

#include "cli/commands/commands.hpp"
#include "daemon/config/config.hpp"
#include "daemon/daemon.hpp"
#include "daemon/data_folder.hpp"
#include "os/environment.hpp"

namespace sandfleet {
namespace {

struct ServeOptions {
  std::optional<std::string> listen;
  std::optional<std::string> name;
  std::string data_dir;
  std::string config_file;
  bool awaits_worker = false;
};

int serve(const ServeOptions& options) {
  std::signal(SIGHUP, SIG_IGN);  // A reload signal that comes during the start must not end the process.
  const std::string built = DataFolder(options.data_dir).prepare_templates();
  Config config = load_config(options.config_file, built);
  config.listen = options.listen.value_or(config.listen);
  if (options.name && !is_daemon_name(*options.name))
    throw std::runtime_error("--name: must be up to 16 lower-case letters and digits");
  config.name = options.name.value_or(config.name);
  config.starts_worker = !options.awaits_worker;
  use_log_format(config.log_format);
  Daemon daemon(config, options.data_dir, environment_variable("SANDFLEET_API_KEY"));
  daemon.handle_signals([&path = options.config_file, &built] {
    if (path.empty()) return load_config(path, built);
    // On a reload a pipe would be empty, which would read as the defaults.
    if (!std::filesystem::is_regular_file(path)) throw std::runtime_error(path + " is missing, or not a regular file");
    if (std::filesystem::is_empty(path)) throw std::runtime_error(path + " is empty, as a file is while it is saved");
    return load_config(path, built);
  });
  daemon.run();
  return 0;
}

}  // namespace

Action declare_serve(Flags& flags) {
  auto options = std::make_shared<ServeOptions>();
  flags.add("--listen HOST:PORT", &options->listen, std::string("Where to listen (") + kDefaultListen + ")");
  flags.add("--name NAME", &options->name, "What the ids of its sandboxes call it");
  flags.add_data_dir(options->data_dir);
  flags.add_config(options->config_file);
  flags.add("--await-worker", &options->awaits_worker, "Never start a worker, as a service manager does that");
  return [options] { return serve(*options); };
}

}  // namespace sandfleet
