#include "cli/client/client_daemon.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "daemon/data_folder.hpp"

namespace sandfleet {
namespace {

std::atomic<int> last_interrupt = 0;

Config with_only_template(const std::string& template_name, Config config) {
  // If the name is unknown, all templates stay, so that the refusal can list them.
  const auto found = std::ranges::find(config.templates, template_name, &Template::name);
  if (found == config.templates.end()) return config;
  if (!found->may_use_host()) {
    throw std::runtime_error(
        fmt::format("template {} runs only in a cloud, which takes a daemon that keeps its ledger "
                    "and budget: start `sandfleet serve`",
                    template_name));
  }
  config.templates = std::vector{*found};
  return config;
}

}  // namespace

ClientDaemon::ClientDaemon(const std::string& data_dir, const std::string& config_file,
                           const std::string& template_name) {
  if (const std::optional<DaemonAddress> live = find_daemon(data_dir)) {
    address_ = *live;
    if (!config_file.empty())
      fmt::print(stderr, "sandfleet: --config is ignored, as the daemon at {} has its own\n", live->url);
    return;
  }
  defer_interrupts();  // Dying at once would leave the private daemon's folder and cgroups behind.
  Config config = load_config(config_file, DataFolder(data_dir).prepare_templates());
  address_ = own_.emplace(with_only_template(template_name, std::move(config))).address();
}

void defer_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, [](int got) { last_interrupt = got; });
}

int interrupted_by() { return last_interrupt; }

}  // namespace sandfleet
