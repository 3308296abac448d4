#include "services/sandboxes/own_network.hpp"

#include <fmt/core.h>

#include "core/outcome.hpp"
#include "services/tools/secret_forms.hpp"

namespace sandfleet {
namespace {

// A client does not say which of its headers are secret, and masking a word such as "production" would garble replies.
constexpr std::size_t kLeastSecretBytes = 16;

}  // namespace

void check_is_enforceable(const SandboxNetwork& network, const Template& spec) {
  if (!spec.has_providers_network() || (!network.narrows() && !network.proxy.is_set())) return;
  throw Refused(
      RefusalCode::unsupported,
      fmt::format("network: on {}, template {} has the provider's own internet, which one sandbox cannot narrow "
                  "or send through a proxy",
                  spec.backend, spec.name));
}

void check_network(const SandboxNetwork& network, const Template& spec) {
  check_is_enforceable(network, spec);
  const EgressRules rules(spec.network);
  const auto check_is_covered = [&](const std::string& entry) {
    if (rules.covers(entry)) return;
    throw Refused(RefusalCode::forbidden,
                  fmt::format("network: {} is not in the network of template {}", entry, spec.name));
  };
  for (const std::string& entry : network.allow) check_is_covered(entry);
  for (const std::string& server : network.dns_servers.value_or(std::vector<std::string>()))
    check_is_covered(server + ":53");
  // The daemon connects to the proxy from the host, so the proxy must be a server that the sandbox could reach itself.
  if (network.proxy.is_set()) check_is_covered(network.proxy.address());
  if (!network.headers.empty() && spec.authority.empty()) {
    throw Refused(RefusalCode::unsupported,
                  fmt::format("credentials: template {0} takes none. Give it a network, and the table "
                              "[templates.{0}.credentials], which may be empty",
                              spec.name));
  }
  for (const auto& [host, headers] : network.headers) check_is_covered(host);
}

void apply_network(const SandboxNetwork& network, Sandbox& sandbox) {
  Credentials own;
  for (const auto& [host, headers] : network.headers) {
    SecretForms forms;
    for (const auto& [name, value] : headers) {
      const std::string last_word = value.substr(value.rfind(' ') + 1);  // Without a scheme such as "Bearer".
      if (value.size() >= kLeastSecretBytes) forms.add(last_word.size() >= kLeastSecretBytes ? last_word : value);
    }
    own[host] = {.headers = headers, .masked = std::move(forms.exact)};
  }
  sandbox.set_network(NetworkFilter(network), own, network.proxy);
}

}  // namespace sandfleet
