#include "cli/daemon_settings.hpp"

#include <spdlog/spdlog.h>

#include "backends/local/cgroup_host.hpp"
#include "cost_model/host_price.hpp"
#include "os/descriptor_limit.hpp"

namespace sandfleet {
namespace {

constexpr std::int64_t kDescriptorsOfSandbox = 2;

}  // namespace

HostSettings host_settings(const Config& config) {
  const std::int64_t machine_bytes = usable_memory_bytes();
  HostSettings host{config.capacity, config.host_usd_per_hour.value_or(assumed_host_usd_per_hour(machine_bytes))};
  Load& total = host.capacity.total;
  if (total.bytes == 0) total.bytes = machine_bytes / 4 * 3;

  // Sandboxes get half of the descriptors.
  if (const std::int64_t most = raise_descriptor_limit() / 2 / kDescriptorsOfSandbox; most < total.sandboxes) {
    spdlog::warn("holding at most {} sandboxes: raise the hard limit on open files (ulimit -Hn) for more", most);
    total.sandboxes = static_cast<int>(most);
  }
  return host;
}

// Clients must not be able to take the descriptors that sandboxes and the ledger need.
HttpLimits http_limits(const Config& config, const HostSettings& host) {
  const std::int64_t descriptors = raise_descriptor_limit();
  const std::int64_t spare = 64 + (descriptors / 8);  // For starts, the ledger, and connections that lead out.
  const std::int64_t left = descriptors - spare - (kDescriptorsOfSandbox * host.capacity.total.sandboxes);
  const std::int64_t fitting = std::max<std::int64_t>(8, left / (config.tls.certificate.empty() ? 1 : 3));
  if (fitting < config.max_connections)
    spdlog::info("the limit of {} open files leaves room for {} connections", descriptors, fitting);
  return {.body_bytes = config.max_body_bytes,
          .all_bodies_bytes = std::max(config.max_body_bytes, 2 * config.queue.bytes),
          .connections = std::min<std::int64_t>(config.max_connections, fitting)};
}

LedgerSettings ledger_settings(const Config& config, std::string path, const HostSettings& host) {
  return {.path = std::move(path),
          .sync_every_commit = config.sync_every_commit,
          .host_usd_per_hour = host.usd_per_hour,
          .capacity_bytes = host.capacity.total.bytes,
          .ops_usd_per_month = config.costs.ops_usd_per_month.value_or(0),
          .fees_usd_per_month = config.costs.fees_usd_per_month.value_or(0),
          .calendar = config.costs.calendar,
          .keep_detail = config.keep_detail};
}

SchedulerSettings scheduler_settings(const Config& config) {
  SchedulerSettings settings{.queue = config.queue, .placement = config.placement, .tenants = config.tenants};
  if (config.idle_usd_per_month) settings.idle_usd_per_second = *config.idle_usd_per_month / to_seconds(kPriceMonth);
  return settings;
}

}  // namespace sandfleet
