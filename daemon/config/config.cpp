#include "daemon/config/config.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <filesystem>
#include <regex>
#include <sstream>

#include "core/egress_rules.hpp"
#include "daemon/config/backends.hpp"
#include "daemon/config/placement.hpp"
#include "daemon/config/prices.hpp"
#include "daemon/config/templates.hpp"
#include "daemon/config/tenants.hpp"
#include "daemon/config/tools.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

SandboxDomain read_sandbox_domain(const ConfigTable& table, const std::string& text) {
  static const std::regex form(R"((?:(https?)://)?(?:\*\.)?([\w.-]{1,200})(:\d{1,5})?/?)", std::regex::icase);
  std::smatch parts;
  const auto name = text.size() < 256 && std::regex_match(text, parts, form) ? normal_host(parts.str(2)) : std::nullopt;
  if (!name || parse_address(*name))
    table.fail("sandbox_domain", "must be a domain name, such as sandboxes.example.com or http://sandboxes.test:7411");
  return {.name = *name, .port = parts[3], .is_https = parts.length(1) != std::ssize(std::string_view("http"))};
}

void read_server(ConfigTable table, Config& config) {
  config.listen = table.text("listen").value_or(config.listen);
  if (config.listen.find(':') == std::string::npos) table.fail("listen", "must be HOST:PORT");
  config.tls = {table.text("tls_cert").value_or(""), table.text("tls_key").value_or("")};
  if (config.tls.certificate.empty() != config.tls.key.empty())
    table.fail(table.has("tls_key") ? "tls_key" : "tls_cert", "tls_cert and tls_key go together");
  if (const auto domain = table.text("sandbox_domain")) config.sandbox_domain = read_sandbox_domain(table, *domain);
  table.read_mib("max_body_mib", config.max_body_bytes, 1, 1024);
  table.read_count("max_connections", config.max_connections, 1, 1'000'000);
  config.name = table.text("name").value_or("");
  if (table.has("name") && !is_daemon_name(config.name))
    table.fail("name", "must be up to 16 lower-case letters and digits");
  table.read_seconds("drain_notice_s", config.drain_notice, 0);
  table.read_seconds("drain_s", config.drain_time, 0);
  table.read_seconds("restart_within_s", config.worker.longest_gap, 0);
  table.refuse_unknown_keys();
}

void read_log(ConfigTable table, Config& config) {
  if (const auto format = table.choice("format", {"text", "json"}))
    config.log_format = format == "json" ? LogFormat::json : LogFormat::text;
  config.logs_runs = table.flag("runs").value_or(false);
  table.refuse_unknown_keys();
}

void read_queue(ConfigTable table, QueueLimits& queue) {
  table.read_count("max_length", queue.length, 1, 100'000);
  table.read_mib("max_mib", queue.bytes, 1, kMiB);
  table.read_seconds("max_wait_s", queue.wait, 0.001);
  table.refuse_unknown_keys();
}

void read_leases(ConfigTable table, Config& config) {
  LeaseSettings& leases = config.leases;
  table.read_seconds("max_idle_s", leases.longest_idle, 0.001);
  leases.ends_when_idle = table.choice("on_idle", {"pause", "delete"}) == "delete";
  if (const auto seconds = table.number("max_paused_s", 0.001, to_seconds(std::chrono::years(10))))
    leases.longest_pause = from_seconds(*seconds);
  table.read_seconds("max_life_s", leases.longest_life, 0.001);
  config.long_lived_share = table.number("max_share", 0, 0.99).value_or(config.long_lived_share);
  ConfigTable aliases = table.table("aliases");
  for (const std::string& name : aliases.keys()) leases.aliases[name] = aliases.text(name).value_or("");
  table.refuse_unknown_keys();
}

void read_snapshots(ConfigTable table, SnapshotSettings& snapshots) {
  if (const auto seconds = table.number("max_ttl_s", 0.001, to_seconds(std::chrono::years(10))))
    snapshots.longest_life = from_seconds(*seconds);
  snapshots.usd_per_gib_month = table.number("usd_per_gib_month", 0, 1e6).value_or(snapshots.usd_per_gib_month);
  table.refuse_unknown_keys();
}

void read_volumes(ConfigTable table, VolumeSettings& volumes) {
  table.read_mib("size_mib", volumes.usual_bytes, 1, kMostVolumeMib);
  volumes.usd_per_gib_month = table.number("usd_per_gib_month", 0, 1e6).value_or(volumes.usd_per_gib_month);
  table.refuse_unknown_keys();
}

void read_host(ConfigTable table, Config& config) {
  table.read_count("max_sandboxes", config.capacity.total.sandboxes, 1, 1'000'000);
  table.read_mib("memory_mib", config.capacity.total.bytes, 32, 64 * kMiB);
  if (const auto overcommit = table.number("overcommit", 1, 1000)) {
    config.capacity.overcommit = *overcommit;
    config.capacity.reserves_whole_limits = false;
  }
  table.read_count("max_processes", config.worker.processes, 2, 4'000'000);
  config.host_usd_per_hour = table.number("usd_per_hour", 0, 1e6);
  table.refuse_unknown_keys();
}

void read_ledger(ConfigTable table, Config& config) {
  config.sync_every_commit = table.choice("synchronous", {"normal", "full"}) == "full";
  if (const auto days = table.integer("retention_days", 0, 36'500)) config.keep_detail = std::chrono::days(*days);
  table.refuse_unknown_keys();
}

ImageSettings read_image_table(ConfigTable table) {
  ImageSettings images;
  table.read_mib("max_mib", images.most_bytes, 1, 256 * kKiB);
  table.read_count("max_files", images.most_files, 1, 20'000'000);
  table.read_mib("keep_unused_mib", images.unused_bytes, 0, 64 * kMiB);
  table.read_seconds("build_timeout_s", images.build_timeout, 0.001);
  images.registries = table.list("registries").value_or(images.registries);
  try {
    std::ignore = EgressRules(images.registries);
  } catch (const std::invalid_argument& error) {
    table.fail("registries", error.what());
  }
  table.read_count("max_builds", images.most_builds, 0, 1000);
  table.refuse_unknown_keys();
  return images;
}

std::map<std::string, std::string> restart_only_settings(const toml::table& document) {
  std::map<std::string, std::string> settings;
  for (const char* key : {"server.listen", "server.name", "log.format", "server.max_body_mib", "server.max_connections",
                          "server.restart_within_s", "server.sandbox_domain", "server.tls_cert", "server.tls_key",
                          "host", "ledger", "backends", "costs", "prices"}) {
    settings[key] = (std::ostringstream() << document.at_path(key)).str();
  }
  return settings;
}

toml::table parse_toml(std::string_view text, const std::string& file_name) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw std::runtime_error(fmt::format("{}:{}: {}", file_name, error.source().begin.line, error.description()));
  }
}

// Reads the definition of a built template, and gives its `root` or `packages` as an absolute path. That path is stored
// as `NAME@BUILD/files`, from the definition's folder. Earlier versions stored it with the data folder's path in front,
// which is dropped, because the data folder may have been moved or copied since.
toml::table read_built_template(const std::filesystem::path& file) {
  toml::table definition = parse_toml(read_file(file), file);
  for (const char* key : {"root", "packages"}) {
    const std::string files = definition[key].value_or(std::string());
    if (!files.empty())
      definition.insert_or_assign(key, (file.parent_path() / built_folder_in(files).value_or(files)).string());
  }
  return definition;
}

// The definitions by their templates' names.
toml::table read_built_templates(const std::string& folder) {
  toml::table definitions;
  std::error_code none_were_built;
  for (const auto& entry : std::filesystem::directory_iterator(folder, none_were_built)) {
    const std::filesystem::path& file = entry.path();
    if (file.extension() == ".toml") definitions.insert(file.stem().string(), read_built_template(file));
  }
  return definitions;
}

// Adds what `stated` lacks from `defaults`, also inside their tables. So the config can add one variable to the `env`
// of a built template without losing the others.
void fill_in(toml::table& stated, const toml::table& defaults) {
  for (const auto& [key, value] : defaults) {
    const auto [own, is_new] = stated.insert(key, value);
    if (!is_new && own->second.is_table() && value.is_table()) fill_in(*own->second.as_table(), *value.as_table());
  }
}

toml::table read_document(const std::string& path) {
  return path.empty() ? toml::table() : parse_toml(read_file(path), path);
}

Config read_config(toml::table document, const std::string& file_name, toml::table built_templates) {
  if (!built_templates.empty()) fill_in(document, toml::table{{"templates", std::move(built_templates)}});
  ConfigTable root(&document, file_name);
  Config config;
  read_server(root.table("server"), config);
  read_log(root.table("log"), config);
  read_queue(root.table("queue"), config.queue);
  read_leases(root.table("leases"), config);
  read_snapshots(root.table("snapshots"), config.snapshots);
  read_volumes(root.table("volumes"), config.volumes);
  read_host(root.table("host"), config);
  read_ledger(root.table("ledger"), config);
  config.images = read_image_table(root.table("images"));
  config.costs = read_costs(root.table("costs"));
  config.prices = read_prices(root.table("prices"));
  config.states_catalogue_host =
      root.table("prices").has("host") || root.table("prices").table("hosts").has(config.prices.hosts.front().name);
  read_backends(root.table("backends"), config);
  ConfigTable pools = root.table("pools");
  config.idle_usd_per_month = pools.number("idle_budget_usd_per_month", 0, 1e9);
  const double hit_target = pools.number("hit_target", kLeastHitTarget, kMostHitTarget).value_or(kDefaultHitTarget);
  pools.refuse_unknown_keys();
  config.templates = read_templates(root.table("templates"), hit_target, config.isolation);
  drop_unused_clouds(root.table("backends"), config);
  read_placement(root.table("placement"), config);
  read_budget(root.table("budget"), config.budget);
  config.tools = read_tools(root.table("tools"), root.table("mcp"), config);
  config.tenants = read_tenants(root.table("tenants"), config);
  config.restart_only_settings = restart_only_settings(document);
  root.refuse_unknown_keys();
  return config;
}

}  // namespace

Config parse_config(std::string_view text, const std::string& file_name, const std::string& built_templates) {
  return read_config(parse_toml(text, file_name), file_name, read_built_templates(built_templates));
}

Config load_config_with(const std::string& path, const std::string& built_templates, const std::string& name,
                        const std::string& definition) {
  toml::table definitions = read_built_templates(built_templates);
  definitions.insert_or_assign(name, parse_toml(definition, name));
  Config config = read_config(read_document(path), path.empty() ? built_templates : path, std::move(definitions));
  config.file = path;
  return config;
}

ImageSettings read_image_settings(const std::string& path) {
  const toml::table document = read_document(path);
  return read_image_table(ConfigTable(&document, path).table("images"));
}

std::optional<std::string> built_folder_in(const std::string& path) {
  const std::filesystem::path files(path);
  const std::filesystem::path build = files.parent_path();
  if (build.parent_path().filename() != "templates" || build.filename().string().find('@') == std::string::npos)
    return std::nullopt;
  return build.filename() / files.filename();
}

std::set<std::string> read_local_images(const std::string& path, const std::string& built_templates) {
  std::set<std::string> images;
  const auto add_from = [&](const toml::table& templates) {
    for (const auto& [name, spec] : templates) {
      if (auto image = spec.at_path("image.local").value<std::string>()) images.insert(std::move(*image));
    }
  };
  add_from(read_built_templates(built_templates));
  const toml::table document = read_document(path);
  if (const toml::table* templates = document["templates"].as_table()) add_from(*templates);
  return images;
}

bool is_daemon_name(std::string_view name) {
  return !name.empty() && name.size() <= 16 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == name.npos;
}

std::optional<uid_t> read_sandbox_uid(const std::string& path) {
  const toml::table document = parse_toml(read_file(path), path);
  return read_local(ConfigTable(&document, path).table("backends").table("local"));
}

Config load_config(const std::string& path, const std::string& built_templates) {
  Config config = path.empty() ? parse_config("", built_templates, built_templates)
                               : parse_config(read_file(path), path, built_templates);
  config.file = path;
  return config;
}

}  // namespace sandfleet
