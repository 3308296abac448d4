#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/http/tls_settings.hpp"
#include "backends/cloud/settings.hpp"
#include "backends/docker/settings.hpp"
#include "backends/kubernetes/settings.hpp"
#include "backends/local/settings.hpp"
#include "core/template.hpp"
#include "cost_model/budget.hpp"
#include "cost_model/catalogue.hpp"
#include "cost_model/cost_settings.hpp"
#include "os/log_format.hpp"
#include "scheduler/settings.hpp"
#include "services/sandboxes/settings.hpp"
#include "services/tools/tool.hpp"

namespace sandfleet {

inline constexpr const char* kDefaultListen = "127.0.0.1:7411";

struct CloudConfig {
  ProviderSettings provider;
  CloudSiteSettings account;
};

// docs/configuration.md describes each setting.
struct Config {
  std::string file;
  std::string listen = kDefaultListen;
  TlsSettings tls;
  std::int64_t max_body_bytes = 32 * kMiB;
  int max_connections = 16'384;
  std::string name;  // Empty for one that the data folder gives.
  Duration drain_notice{};
  Duration drain_time = std::chrono::seconds(60);
  LogFormat log_format = LogFormat::automatic;
  bool logs_runs = false;
  QueueLimits queue;
  LeaseSettings leases;
  HostCapacity capacity;  // With no bytes, the daemon sizes it from the machine.
  std::optional<double> host_usd_per_hour;
  bool states_catalogue_host = false;   // `[prices]` says what the host is.
  std::optional<HostSettings> machine;  // The host that placement weighs. Without one, that is the catalogue's.
  bool sync_every_commit = false;
  Duration keep_detail = std::chrono::days(35);  // All of last month, in the first days of this one.
  CostSettings costs;
  Catalogue prices = built_in_catalogue();
  LocalSettings local;
  bool is_local_optional = false;  // Even for the templates that name it.
  DockerSettings docker;
  KubernetesSettings kubernetes;
  ClusterSettings cluster;
  std::vector<CloudConfig> clouds;             // Those that have a table, or that a template names.
  std::map<std::string, Isolation> isolation;  // What each backend gives.
  PlacementSettings placement;
  bool states_committed_hosts = false;
  BudgetCaps budget;
  ToolSettings tools;
  TenantSettings tenants;
  std::optional<double> idle_usd_per_month;
  std::vector<Template> templates = built_in_templates();
  std::map<std::string, std::string> read_only_at_start;  // Those settings as they were written, by their keys.
};

// `built_templates` is the folder that `template build` writes to. What the text says of one overrides that.
// Throws an error that begins `FILE:LINE: KEY:`.
[[nodiscard]] Config parse_config(std::string_view text, const std::string& file_name,
                                  const std::string& built_templates = {});

// Up to 16 lower-case letters and digits, as E2B's SDKs put a sandbox's id in a host name.
[[nodiscard]] bool is_daemon_name(std::string_view name);

// The defaults, if `path` is empty.
[[nodiscard]] Config load_config(const std::string& path, const std::string& built_templates = {});

}  // namespace sandfleet
