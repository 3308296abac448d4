#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "api/http/tls_settings.hpp"
#include "api/ports/sandbox_domain.hpp"
#include "backends/cloud/settings.hpp"
#include "backends/docker/settings.hpp"
#include "backends/kubernetes/settings.hpp"
#include "core/template.hpp"
#include "cost_model/budget.hpp"
#include "cost_model/catalogue.hpp"
#include "cost_model/cost_settings.hpp"
#include "images/settings.hpp"
#include "os/log_format.hpp"
#include "scheduler/settings.hpp"
#include "services/sandboxes/settings.hpp"
#include "services/tools/tool.hpp"
#include "worker/protocol/settings.hpp"

namespace sandfleet {

inline constexpr const char* kDefaultListen = "127.0.0.1:7411";

struct CloudConfig {
  ProviderSettings provider;
  CloudSiteSettings account;
};

// The whole config file, parsed and checked. It is a plain value, and a reload makes a new one. docs/configuration.md
// describes each setting.
struct Config {
  std::string file;
  std::string listen = kDefaultListen;
  TlsSettings tls;
  std::optional<SandboxDomain> sandbox_domain;  // Otherwise `localhost`, at the daemon's own port.
  std::int64_t max_body_bytes = 32 * kMiB;
  int max_connections = 16'384;
  std::string name;  // The daemon's name. If empty, it is derived from the data folder.
  Duration drain_notice{};
  Duration drain_time = std::chrono::seconds(60);
  LogFormat log_format = LogFormat::automatic;
  bool logs_runs = false;
  QueueLimits queue;
  LeaseSettings leases;
  SnapshotSettings snapshots;
  VolumeSettings volumes;
  double long_lived_share = SchedulerSettings().long_lived_share;
  HostCapacity capacity;  // With no bytes, the daemon sizes it from the machine.
  std::optional<double> host_usd_per_hour;
  bool states_catalogue_host = false;  // Whether `[prices]` says what the host is.
  // This machine, if placement takes it for the host. Otherwise it takes the catalogue's host.
  std::optional<HostSettings> machine;
  bool sync_every_commit = false;
  Duration keep_detail = std::chrono::days(35);  // All of last month, in the first days of this one.
  CostSettings costs;
  Catalogue prices = built_in_catalogue();
  WorkerSettings worker;
  bool starts_worker = true;  // Otherwise a service manager does.
  // Do without the local backend if it cannot work, even for the templates that name it.
  bool is_local_optional = false;
  DockerSettings docker;
  KubernetesSettings kubernetes;
  ClusterSettings cluster;
  std::vector<CloudConfig> clouds;             // The clouds that have a table, or that a template names.
  std::map<std::string, Isolation> isolation;  // What each backend gives.
  PlacementSettings placement;
  bool states_committed_hosts = false;
  BudgetCaps budget;
  ImageSettings images;
  ToolSettings tools;
  TenantSettings tenants;
  std::optional<double> idle_usd_per_month;
  std::vector<Template> templates = built_in_templates();
  // The text of each setting that takes a restart, by its key. A reload compares these to tell the operator.
  std::map<std::string, std::string> restart_only_settings;
};

// `built_templates` is the folder that `template build` writes to. The keys in `text` override those of a built
// template. Throws an error that begins `FILE:LINE: KEY:`.
[[nodiscard]] Config parse_config(std::string_view text, const std::string& file_name,
                                  const std::string& built_templates = {});

// Like load_config, but as if `definition` were the text of the built template `name`.
[[nodiscard]] Config load_config_with(const std::string& path, const std::string& built_templates,
                                      const std::string& name, const std::string& definition);

// The table `[images]` of a config file, or the defaults if `path` is empty. The rest of the file is not checked.
[[nodiscard]] ImageSettings read_image_settings(const std::string& path);

// Every `image.local` in the config file, if there is one, and in the built templates, even those that are disabled.
[[nodiscard]] std::set<std::string> read_local_images(const std::string& path, const std::string& built_templates);

// A daemon's name has up to 16 lower-case letters and digits, because it is part of sandboxes' ids, which E2B's SDKs
// put in a host name.
[[nodiscard]] bool is_daemon_name(std::string_view name);

// The `backends.local.sandbox_uid` of a config file, which is all that a worker reads of it.
[[nodiscard]] std::optional<uid_t> read_sandbox_uid(const std::string& path);

// Reads and parses the file. Returns the defaults if `path` is empty.
[[nodiscard]] Config load_config(const std::string& path, const std::string& built_templates = {});

// If `path` is a built template's folder in some data folder, returns its part below `templates/`: NAME@BUILD/files.
[[nodiscard]] std::optional<std::string> built_folder_in(const std::string& path);

}  // namespace sandfleet
