#include "daemon/config/tenants.hpp"

namespace sandfleet {
namespace {

template <typename Entry>
void read_names(ConfigTable& table, std::string_view key, const std::vector<Entry>& known,
                std::optional<std::vector<std::string>>& names) {
  const std::optional<std::vector<std::string>> given = table.list(key);
  if (!given) return;
  for (const std::string& name : *given) {
    if (std::ranges::count(known, name, &Entry::name) == 0) table.fail(key, "there is none named \"" + name + '"');
  }
  names = given;
}

TenantLimits read_limits(ConfigTable table, TenantLimits limits, const Config& config) {
  if (const auto most = table.integer("max_concurrent", 0, 1'000'000)) limits.concurrency = static_cast<int>(*most);
  if (const auto rate = table.number("requests_per_s", 0.001, 1e6)) {
    limits.requests_per_second = rate;
    limits.burst = std::max(1.0, *rate);
  }
  limits.burst = table.number("burst", 1, 1e6).value_or(limits.burst);
  if (const auto usd = table.number("budget_usd_per_day", 0, 1e9)) limits.budget.usd_per_day = usd;
  if (const auto usd = table.number("budget_usd_per_month", 0, 1e9)) limits.budget.usd_per_month = usd;
  if (const auto cpu = table.number("max_cpu", 0.01, 1024)) limits.size.cpu = cpu;
  if (const auto mib = table.integer("max_memory_mib", 8, kMiB)) limits.size.memory_bytes = *mib * kMiB;
  if (const auto mib = table.integer("max_disk_mib", 1, kMiB)) limits.size.disk_bytes = *mib * kMiB;
  table.read_count("max_snapshots", limits.snapshots, 0, 1'000'000);
  table.read_mib("max_snapshot_mib", limits.snapshot_bytes, 0, kGiB);
  table.read_count("max_volumes", limits.volumes, 0, 10'000);
  table.read_mib("max_volume_mib", limits.volume_bytes, 0, kGiB);
  read_names(table, "templates", config.templates, limits.templates);
  read_names(table, "tools", config.tools.tools, limits.tools);
  table.refuse_unknown_keys();
  return limits;
}

}  // namespace

TenantSettings read_tenants(ConfigTable table, const Config& config) {
  TenantSettings tenants{.others = read_limits(table.table("*"), {}, config)};
  for (const std::string& name : table.keys()) {
    if (name == "*") continue;
    if (!is_plain_name(name)) table.fail(name, "a name has up to 64 letters, digits, '.', '_' and '-'");
    tenants.named[name] = read_limits(table.table(name), name == kOperator ? TenantLimits() : tenants.others, config);
  }
  return tenants;
}

}  // namespace sandfleet
