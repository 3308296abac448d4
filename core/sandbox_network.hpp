#pragma once

#include "core/credentials.hpp"
#include "core/egress_rules.hpp"
#include "core/socks_proxy.hpp"

namespace sandfleet {

// One sandbox's own network settings. They only ever narrow its template's network.
struct SandboxNetwork {
  static constexpr std::size_t kMostEntries = 256;
  static constexpr std::size_t kMostCredentials = 16;

  // Entries as in a template, except that one without a port stands for every port. `allow` wins over the other two.
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  bool denies_the_rest = false;
  std::map<std::string, std::map<std::string, std::string>> headers;  // Its own credentials', by `credential_key`.
  std::optional<std::vector<std::string>> dns_servers;  // IPv4 addresses that count as allowed while a name is.
  SocksProxy proxy;

  [[nodiscard]] bool narrows() const { return denies_the_rest || !deny.empty(); }
  [[nodiscard]] bool is_off() const { return denies_the_rest && allow.empty(); }

  [[nodiscard]] std::vector<std::string> allow_with_dns_servers() const {
    std::vector<std::string> all = allow;
    if (dns_servers && EgressRules(allow).has_names()) all.insert(all.end(), dns_servers->begin(), dns_servers->end());
    return all;
  }
};

// The parsed lists of a SandboxNetwork. A connection must pass these as well as the template's rules.
class NetworkFilter {
 public:
  // Throws std::invalid_argument, which names the bad entry.
  explicit NetworkFilter(const SandboxNetwork& network = {})
      : allowed_(network.allow_with_dns_servers(), EgressRules::UsualPorts::all),
        denied_(network.deny, EgressRules::UsualPorts::all),
        denies_the_rest_(network.denies_the_rest) {}

  // Lets through only what a template with that `network` may reach.
  [[nodiscard]] static NetworkFilter as_template(const std::vector<std::string>& network) {
    NetworkFilter filter(SandboxNetwork{.denies_the_rest = true});
    filter.allowed_ = EgressRules(network);
    return filter;
  }

  // The check before a lookup, which leaks data to the name's owner.
  [[nodiscard]] bool allows_name(const std::string& name) const {
    return allowed_.allows_name(name) || (!denies_the_rest_ && !denied_.lists_on_every_port(name));
  }

  [[nodiscard]] bool allows(const std::string& host, const IpAddress& address, int port) const {
    return allowed_.lists(host, address, port) || (!denies_the_rest_ && !denied_.lists(host, address, port));
  }

  // Whether `allow` has the host's name, so that the sandbox may reach it whatever its address.
  [[nodiscard]] bool allows_by_name(const std::string& host, int port) const { return allowed_.lists_name(host, port); }

 private:
  EgressRules allowed_;
  EgressRules denied_;
  bool denies_the_rest_;
};

}  // namespace sandfleet
