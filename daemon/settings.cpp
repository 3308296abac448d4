#include "daemon/settings.hpp"

#include <spdlog/spdlog.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cost_model/host_price.hpp"
#include "cost_model/sandbox_memory.hpp"
#include "daemon/config/placement.hpp"
#include "os/descriptor_limit.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/cgroups/cgroup_host.hpp"

namespace sandfleet {
namespace {

constexpr std::int64_t kDescriptorsOfSandbox = 2;

// Daemons that run on one machine at the same time share its boot. Unlike /etc/machine-id, that is never copied with an
// image. A container with a memory limit is priced as a machine of that size, so its host name sets it apart.
std::string machine_id() {
  std::string id = read_file("/proc/sys/kernel/random/boot_id");
  std::erase(id, '\n');
  if (usable_memory_bytes() >= ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)) return id;
  utsname names{};
  checked(::uname(&names), "uname");
  return id + "/" + static_cast<const char*>(names.nodename);
}

// A config that states both the memory and the price gives the price of that much of the machine.
double machine_share(const Config& config) {
  if (!config.host_usd_per_hour || config.capacity.total.bytes == 0) return 1;
  return static_cast<double>(config.capacity.total.bytes) / static_cast<double>(usable_memory_bytes());
}

HostSettings measure_host(const Config& config) {
  const std::int64_t machine_bytes = usable_memory_bytes();
  HostSettings host{config.capacity, config.host_usd_per_hour.value_or(assumed_host_usd_per_hour(machine_bytes))};
  host.capacity.cores = usable_cores();
  std::int64_t& bytes = host.capacity.total.bytes;
  if (bytes == 0) bytes = static_cast<std::int64_t>(kSandboxShareOfMemory * static_cast<double>(machine_bytes));
  return host;
}

}  // namespace

Config on_this_machine(Config config) {
  if (config.states_catalogue_host || config.capacity.total.bytes > usable_memory_bytes()) return config;
  config.machine = measure_host(config);
  weigh_clouds(config, config);
  return config;
}

HostSettings host_settings(const Config& config) {
  HostSettings host = measure_host(config);
  Load& total = host.capacity.total;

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
          .keep_detail = config.keep_detail,
          .machine = machine_id(),
          .machine_share = machine_share(config)};
}

WorkerLink::Options worker_options(const Config& config, std::string data_folder, const HostSettings& host) {
  WorkerLink::Options options{std::move(data_folder), config.listen, config.worker, config.starts_worker};
  options.settings.memory_bytes = host.capacity.total.bytes;
  return options;
}

SchedulerSettings scheduler_settings(const Config& config) {
  SchedulerSettings settings{.queue = config.queue,
                             .placement = config.placement,
                             .tenants = config.tenants,
                             .long_lived_share = config.long_lived_share};
  if (config.idle_usd_per_month) settings.idle_usd_per_second = *config.idle_usd_per_month / to_seconds(kPriceMonth);
  return settings;
}

}  // namespace sandfleet
