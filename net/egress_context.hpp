#pragma once

#include <functional>
#include <memory>
#include <set>
#include <stop_token>

#include "async/condition.hpp"
#include "async/task.hpp"
#include "core/sandbox.hpp"
#include "core/sandbox_network.hpp"
#include "core/template.hpp"
#include "net/certificate_authority.hpp"

namespace sandfleet {

// One sandbox's name lookups. Only a few may be under way at once, as all sandboxes share the resolver threads.
struct Lookups {
  int under_way = 0;
  Condition ended;
};

// A sandbox's proxy, from when it is set until it is replaced. Its connections share it.
struct ProxyInUse {
  SocksProxy settings;
  TlsContext trust;  // Null if the proxy has no TLS.
};

class Outbound;

// What all the lookups and connections of one sandbox share. It must outlive them.
struct EgressContext {
  EgressRules rules;
  std::function<void(Denial)> on_denial = [](const Denial&) {};
  std::stop_token stop{};  // Ends them all.
  std::shared_ptr<Lookups> lookups = std::make_shared<Lookups>();
  NetworkFilter filter{};
  std::shared_ptr<const ProxyInUse> proxy{};  // Null if connections are made directly.
  CredentialSource credentials{};
  Credentials own_credentials{};              // The sandbox's, besides its template's.
  mutable std::set<Outbound*> connections{};  // Each enters and removes itself.

  // Also closes the connections that the new filter does not allow, and all of them if the proxy changes.
  void set_route(NetworkFilter next_filter, const SocksProxy& next_proxy);
  // Where the template and the sandbox name the same header, the template's counts.
  [[nodiscard]] std::optional<Credential> find_credential(const std::string& host, int port) const;
};

}  // namespace sandfleet
