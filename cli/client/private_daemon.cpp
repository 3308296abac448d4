#include "cli/client/private_daemon.hpp"

#include <spdlog/spdlog.h>

#include <cstdlib>
#include <filesystem>

#include "daemon/config/mount_check.hpp"
#include "daemon/data_folder.hpp"
#include "os/error.hpp"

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

PrivateDaemon::TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "sandfleet-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) checked(-1, path_);
}

PrivateDaemon::TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

PrivateDaemon::PrivateDaemon(Config config, Clouds clouds)
    : daemon_(for_one_command(std::move(config), clouds), folder_.path(), std::nullopt),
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
