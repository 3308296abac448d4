#include "cli/client/private_daemon.hpp"

#include <spdlog/spdlog.h>

#include "daemon/config/mount_check.hpp"
#include "daemon/data_folder.hpp"

namespace sandfleet {
namespace {

Config for_one_command(Config config, PrivateDaemon::Clouds clouds) {
  spdlog::set_level(spdlog::level::err);  // The command reports what matters itself.
  config.listen = "127.0.0.1:0";
  config.drain_notice = config.drain_time = {};
  for (Template& spec : config.templates) spec.warm_min = spec.cloud_warm_min = spec.warm_max = 0;
  config.worker.longest_gap = {};
  config.placement = {};
  config.tls = {};
  // The secrets that no mount may expose are in the usual data folder, and not in the temporary folder.
  check_mounts(config, DataFolder("").path());
  config.docker.pull_patience = std::chrono::hours(1);
  if (clouds == PrivateDaemon::Clouds::kept) return config;
  config.clouds.clear();
  for (Template& spec : config.templates) std::erase_if(spec.backends, is_billed_by_provider);
  std::erase_if(config.templates, [](const Template& spec) { return spec.backends.empty(); });
  return config;
}

}  // namespace

PrivateDaemon::PrivateDaemon(Config config, Clouds clouds)
    : folder_(std::in_place),
      daemon_(for_one_command(std::move(config), clouds), folder_->path(), std::nullopt),
      running_(std::async(std::launch::async, [this] { daemon_.run(); })) {}

PrivateDaemon::PrivateDaemon(Config config, const std::string& data_folder)
    : daemon_(for_one_command(std::move(config), Clouds::left_out), data_folder, std::nullopt),
      running_(std::async(std::launch::async, [this] { daemon_.run(); })) {}

PrivateDaemon::~PrivateDaemon() {
  try {
    daemon_.stop();
    running_.get();
  } catch (const std::exception& error) {
    spdlog::error("the private daemon failed: {}", error.what());
  }
}

}  // namespace sandfleet
