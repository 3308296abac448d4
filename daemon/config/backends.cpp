#include "daemon/config/backends.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include "cost_model/plan_terms.hpp"
#include "daemon/config/kubernetes.hpp"

namespace sandfleet {
namespace {

void read_docker(ConfigTable table, Config& config) {
  constexpr std::string_view kUnix = "unix://";
  constexpr std::string_view kTcp = "tcp://";
  DockerSettings& docker = config.docker;
  docker.certificates = table.text("cert_path").value_or("");
  const std::string host = table.text("host").value_or(std::string(kUnix) + docker.socket);
  if (host.starts_with("unix:///")) {
    docker.socket = host.substr(kUnix.size());
    if (table.has("cert_path")) table.fail("cert_path", "goes with a host of tcp://HOST:PORT");
  } else if (host.starts_with(kTcp) && host.rfind(':') > kTcp.size() && std::isdigit(host.back()) != 0) {
    docker.address = host.substr(kTcp.size());
    if (docker.certificates.empty())
      table.fail("host", "tcp:// needs cert_path, a folder with ca.pem, cert.pem and key.pem");
  } else {
    table.fail("host", "must be unix:///PATH or tcp://HOST:PORT");
  }
  docker.runtime = table.text("runtime").value_or("");
  config.isolation["docker"] = read_isolation(table, isolation_of_runtime(docker.runtime));
  table.read_seconds("sweep_s", docker.sweep_every, 0.1);
  table.refuse_unknown_keys();
}

void read_cloud(ConfigTable table, const ProviderDefaults& defaults, Config& config) {
  const std::string name(defaults.name);
  auto& [provider, account] = config.clouds.emplace_back();
  provider.name = name;
  provider.key_variable = table.text("api_key_env").value_or(boost::to_upper_copy(name) + "_API_KEY");
  // The message does not repeat the value, because it may be the key itself.
  const bool looks_like_key = provider.key_variable.starts_with("e2b_") || provider.key_variable.starts_with("dtn_");
  if (!is_variable_name(provider.key_variable) || (looks_like_key && provider.key_variable.size() > 32)) {
    table.fail("api_key_env", "must be the name of the variable that holds the key");
  }
  provider.api_url = read_url(table, "api_url", defaults.api_url);
  if (defaults.takes_sandbox_url) provider.sandbox_url = read_url(table, "sandbox_url", "");
  if (defaults.takes_region) provider.region = table.text("region").value_or("");
  config.isolation[name] = read_isolation(table, defaults.isolation);

  const auto price = std::ranges::find(config.prices.clouds, name, &CloudPrice::name);
  if (price == config.prices.clouds.end()) throw std::logic_error("the catalogue has no prices for " + name);
  account.price = default_terms(*price, config.prices, config.costs).cloud;
  if (table.has("plan")) table.fail("plan", "goes in [prices.providers." + name + "]");
  table.read_seconds("renew_s", account.renew_every, 1);
  table.read_seconds("sweep_s", account.sweep_every, 0.1);
  table.refuse_unknown_keys();
}

}  // namespace

Isolation isolation_of_runtime(const std::string& runtime) {
  if (runtime.find("kata") != std::string::npos) return Isolation::vm;
  const bool is_gvisor = runtime.find("runsc") != std::string::npos || runtime.find("gvisor") != std::string::npos;
  return is_gvisor ? Isolation::gvisor : Isolation::container;
}

std::string read_url(ConfigTable& table, std::string_view key, const std::string& usual) {
  std::string url = table.text(key).value_or(usual);
  if (url != usual && !url.starts_with("https://") && !url.starts_with("http://"))
    table.fail(key, "must begin with https:// or http://");
  url.erase(url.find_last_not_of('/') + 1);
  return url;
}

Isolation read_isolation(ConfigTable& table, Isolation usual) {
  const auto name = table.choice("isolation", {kIsolationNames[0], kIsolationNames[1], kIsolationNames[2]});
  return name ? static_cast<Isolation>(std::ranges::find(kIsolationNames, *name) - kIsolationNames.begin()) : usual;
}

std::optional<uid_t> read_local(ConfigTable table) {
  const auto uid = table.integer("sandbox_uid", 1, 4'294'967'294);
  table.refuse_unknown_keys();
  return uid ? std::optional(static_cast<uid_t>(*uid)) : std::nullopt;
}

void read_backends(ConfigTable table, Config& config) {
  config.worker.sandbox_uid = read_local(table.table("local"));
  config.isolation["local"] = Isolation::container;

  read_docker(table.table("docker"), config);
  read_kubernetes(table.table("kubernetes"), config);
  for (const ProviderDefaults& provider : kProviderDefaults) read_cloud(table.table(provider.name), provider, config);
  table.refuse_unknown_keys();
}

void drop_unused_clouds(const ConfigTable& backends, Config& config) {
  std::erase_if(config.clouds, [&](const CloudConfig& cloud) {
    const auto names_it = [&](const Template& spec) {
      return std::ranges::count(spec.backends, cloud.provider.name) > 0;
    };
    return !backends.has(cloud.provider.name) && std::ranges::none_of(config.templates, names_it);
  });
}

}  // namespace sandfleet
