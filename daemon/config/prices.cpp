#include "daemon/config/prices.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <stdexcept>

namespace sandfleet {
namespace {

constexpr double kMostUsd = 1e9;

// Reads the figures of one table as Quotes, which share the table's `source` and `date`.
class QuoteReader {
 public:
  explicit QuoteReader(ConfigTable& table) : table_(table), origin_{"config", table.text("date").value_or("")} {
    if (const auto source = table.text("source")) origin_.source += ": " + *source;
  }

  void read(std::string_view key, Quote& quote, double least, double most) {
    if (const auto value = table_.number(key, least, most)) quote = {*value, origin_};
  }

  void read_whole(std::string_view key, Quote& quote, std::int64_t most) {
    if (const auto value = table_.integer(key, 1, most)) quote = {static_cast<double>(*value), origin_};
  }

 private:
  ConfigTable& table_;
  Origin origin_;
};

// Each table in `tables` changes the entry of its name, or adds a new entry, for which it must state the `required`
// keys.
template <typename Entry>
void overlay(ConfigTable tables, std::vector<Entry>& entries, void (*read)(ConfigTable&, Entry&),
             std::initializer_list<std::string_view> required) {
  for (const std::string& name : tables.keys()) {
    ConfigTable table = tables.table(name);
    const auto found = std::ranges::find(entries, name, &Entry::name);
    const bool is_new = found == entries.end();
    read(table, is_new ? entries.emplace_back(Entry{.name = name}) : *found);
    table.refuse_unknown_keys();
    for (const std::string_view key : required) {
      if (is_new && !table.has(key)) table.fail(key, "is required, as the name is not a built-in one");
    }
  }
}

void read_plan(ConfigTable& table, CloudPlan& plan) {
  QuoteReader quotes(table);
  quotes.read("usd_per_month", plan.usd_per_month, 0, kMostUsd);
  quotes.read_whole("max_sandboxes", plan.max_sandboxes, 1'000'000'000);
  quotes.read_whole("max_vcpus", plan.max_vcpus, 1'000'000'000);
  quotes.read_whole("max_memory_gib", plan.max_memory_gib, 1'000'000'000);
  quotes.read_whole("max_creates", plan.max_creates, 1'000'000'000);
  quotes.read_whole("max_lifetime_s", plan.max_lifetime_s, 1'000'000'000);
}

void read_image(ConfigTable& table, CloudImage& image) {
  QuoteReader quotes(table);
  quotes.read("vcpus", image.vcpus, 0.01, 1024);
  quotes.read("memory_gib", image.memory_gib, 0.01, 65'536);
}

void read_cloud(ConfigTable& table, CloudPrice& cloud) {
  QuoteReader quotes(table);
  quotes.read("usd_per_vcpu_second", cloud.usd_per_vcpu_second, 0, 1);
  quotes.read("usd_per_gib_second", cloud.usd_per_gib_second, 0, 1);
  quotes.read("vcpu_step", cloud.vcpu_step, 0, 1024);
  quotes.read("min_vcpus", cloud.min_vcpus, 0, 1024);
  quotes.read("memory_step_gib", cloud.memory_step_gib, 0, 1024);
  quotes.read("min_memory_gib", cloud.min_memory_gib, 0, 1024);
  quotes.read("cold_start_s", cloud.cold_start_s, 0, 3600);
  quotes.read("create_window_s", cloud.create_window_s, 1, 86'400);
  Quote increment{to_seconds(cloud.billing_increment), cloud.billing_increment_origin};
  quotes.read("billing_increment_s", increment, 0, 86'400);
  cloud.billing_increment = std::chrono::round<Duration>(std::chrono::duration<double>(increment.value));
  cloud.billing_increment_origin = increment.origin;

  overlay(table.table("images"), cloud.images, read_image, {"vcpus", "memory_gib"});
  overlay(table.table("plans"), cloud.plans, read_plan, {"usd_per_month"});
  if (cloud.plans.empty()) cloud.plans.push_back({.name = "standard"});
  if (cloud.default_plan.empty()) cloud.default_plan = cloud.plans.front().name;
  cloud.default_plan = table.text("plan").value_or(cloud.default_plan);
  if (std::ranges::count(cloud.plans, cloud.default_plan, &CloudPlan::name) == 0) {
    table.fail("plan", fmt::format("this provider has no plan of that name; it has: {}",
                                   fmt::join(cloud.plans | std::views::transform(&CloudPlan::name), ", ")));
  }
}

void read_host(ConfigTable& table, HostType& host) {
  QuoteReader quotes(table);
  quotes.read("vcpus", host.vcpus, 0.01, 1e6);
  quotes.read("memory_gib", host.memory_gib, 0.01, 1e6);
  quotes.read("usd_per_hour", host.usd_per_hour, 0, 1e6);
  quotes.read("upfront_usd", host.upfront_usd, 0, kMostUsd);
  quotes.read_whole("term_months", host.term_months, 120);
}

template <typename Entry>
void make_default(ConfigTable& table, std::string_view key, std::vector<Entry>& entries) {
  const auto name = table.text(key);
  if (!name) return;
  const auto found = std::ranges::find(entries, *name, &Entry::name);
  if (found == entries.end()) table.fail(key, "the catalogue has none of that name");
  std::rotate(entries.begin(), found, found + 1);
}

}  // namespace

CostSettings read_costs(ConfigTable table) {
  CostSettings costs{.ops_usd_per_month = table.number("ops_usd_per_month", 0, kMostUsd),
                     .fees_usd_per_month = table.number("fees_usd_per_month", 0, kMostUsd)};
  if (const auto zone = table.text("timezone")) {
    try {
      costs.calendar = Calendar(*zone);
    } catch (const std::invalid_argument& error) {
      table.fail("timezone", error.what());
    }
  }
  table.refuse_unknown_keys();
  return costs;
}

Catalogue read_prices(ConfigTable table) {
  Catalogue catalogue = built_in_catalogue();
  overlay(table.table("providers"), catalogue.clouds, read_cloud, {"usd_per_vcpu_second", "usd_per_gib_second"});
  overlay(table.table("hosts"), catalogue.hosts, read_host, {"vcpus", "memory_gib", "usd_per_hour"});
  make_default(table, "provider", catalogue.clouds);
  make_default(table, "host", catalogue.hosts);
  table.refuse_unknown_keys();
  return catalogue;
}

}  // namespace sandfleet
