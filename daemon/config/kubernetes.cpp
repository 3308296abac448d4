#include "daemon/config/kubernetes.hpp"

#include <fmt/core.h>

#include "daemon/config/backends.hpp"
#include "os/environment.hpp"

namespace sandfleet {
namespace {

std::string own_clusters_url() {
  const std::optional<std::string> host = environment_variable("KUBERNETES_SERVICE_HOST");
  if (!host) return "";
  const bool is_v6 = host->find(':') != std::string::npos;
  return fmt::format("https://{}:{}", is_v6 ? "[" + *host + "]" : *host,
                     environment_variable("KUBERNETES_SERVICE_PORT").value_or("443"));
}

bool has_only(std::string_view text, std::string_view signs) {
  return std::ranges::all_of(text, [signs](unsigned char each) {
    return std::isalnum(each) != 0 || signs.find(static_cast<char>(each)) != std::string_view::npos;
  });
}

bool is_dns_label(std::string_view text) {
  return !text.empty() && text.size() <= 63 && !text.starts_with('-') && !text.ends_with('-') &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

bool is_label(std::string_view key, std::string_view value) {
  return !key.empty() && has_only(key, "-_./") && has_only(value, "-_.");
}

std::map<std::string, std::string> read_pairs(ConfigTable table) {
  std::map<std::string, std::string> pairs;
  for (const std::string& key : table.keys()) {
    if (!table.is_text(key)) table.fail(key, "must be a string. A key with dots in it needs quotes");
    pairs[key] = table.text(key).value_or("");
  }
  return pairs;
}

// Parses KEY[=VALUE][:EFFECT], the form that `kubectl taint` uses.
Toleration read_toleration(const ConfigTable& table, const std::string& text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  const std::size_t equals = std::min(text.find('='), colon);
  const auto between = [&](std::size_t sign, std::size_t end) {
    return sign < end ? text.substr(sign + 1, end - sign - 1) : "";
  };
  Toleration toleration{text.substr(0, equals), between(equals, colon), between(colon, text.size())};
  constexpr auto kEffects = std::to_array<std::string_view>({"", "NoSchedule", "PreferNoSchedule", "NoExecute"});
  if (!is_label(toleration.key, toleration.value) || std::ranges::count(kEffects, toleration.effect) == 0) {
    table.fail("tolerations", "each is KEY[=VALUE][:EFFECT], such as \"dedicated=sandboxes:NoSchedule\"");
  }
  return toleration;
}

void read_access(ConfigTable& table, KubernetesSettings& settings) {
  settings.api_url = read_url(table, "api_url", own_clusters_url());
  settings.token_file = table.text("token_file").value_or(settings.token_file);
  settings.authority_file = table.text("ca_file").value_or(settings.authority_file);
  settings.name_space = table.text("namespace").value_or(settings.name_space);
  if (!is_dns_label(settings.name_space))
    table.fail("namespace", "is not a namespace's name, which has up to 63 lower-case letters, digits and hyphens");
}

void read_pods(ConfigTable& table, KubernetesSettings& settings) {
  settings.guest_image = table.text("guest_image").value_or(environment_variable("SANDFLEET_GUEST_IMAGE").value_or(""));
  settings.runtime_class = table.text("runtime_class").value_or("");
  settings.node_selector = read_pairs(table.table("node_selector"));
  for (const auto& [key, value] : settings.node_selector) {
    if (!is_label(key, value)) table.fail("node_selector", fmt::format("\"{}={}\" is not a node's label", key, value));
  }
  settings.annotations = read_pairs(table.table("annotations"));
  for (const std::string& text : table.list("tolerations").value_or(std::vector<std::string>()))
    settings.tolerations.push_back(read_toleration(table, text));
  settings.pull_secrets = table.list("image_pull_secrets").value_or(settings.pull_secrets);
  table.read_count("first_uid", settings.first_uid, 1, INT32_MAX);
  table.read_count("uid_count", settings.uid_count, 1, INT32_MAX);
  if (settings.first_uid + settings.uid_count - 1 > INT32_MAX)
    table.fail("uid_count", "takes the uids past 2,147,483,647");
}

}  // namespace

void read_kubernetes(ConfigTable table, Config& config) {
  read_access(table, config.kubernetes);
  read_pods(table, config.kubernetes);
  // A pod may be leased at half its life, and must then outlast the lease.
  const Duration least_life = 2 * config.leases.longest_life;
  config.kubernetes.longest_life = std::max(config.kubernetes.longest_life, least_life);
  table.read_seconds("max_pod_life_s", config.kubernetes.longest_life, 10);
  if (config.kubernetes.longest_life < least_life)
    table.fail("max_pod_life_s", fmt::format("must be at least twice leases.max_life_s: {:g}", to_seconds(least_life)));
  NodePrice& node = config.cluster.node;
  node.usd_per_hour = table.number("node_usd_per_hour", 0, 1e6).value_or(node.usd_per_hour);
  node.vcpus = table.number("node_vcpus", 0.01, 1e4).value_or(node.vcpus);
  table.read_mib("node_memory_mib", node.memory_bytes, 32, 64 * kMiB);
  table.read_count("max_pods", config.cluster.most_pods, 1, 100'000);
  config.isolation["kubernetes"] = read_isolation(table, isolation_of_runtime(config.kubernetes.runtime_class));
  table.refuse_unknown_keys();
}

}  // namespace sandfleet
