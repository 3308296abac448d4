#include "api/common/large_json.hpp"
#include "api/common/network_fields.hpp"
#include "api/e2b/adapter.hpp"
#include "api/e2b/control.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet::e2b {
namespace {

// What the request leaves out is cleared.
Task<HttpResponse> replace_network(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const auto sandbox = call.named_sandbox();
  sandbox->set_network(network_in(fields, fields.flag("allow_internet_access")));
  co_await sandbox->commit();
  co_return no_content();
}

SocksProxy egress_proxy_in(Fields fields) {
  SocksProxy proxy = proxy_in(fields);
  const bool has_tls_object = fields.has("tls");
  Fields tls = fields.object("tls");
  require(!has_tls_object || tls.has("enabled"), tls.path_of("enabled"), "is required");
  proxy.has_tls = tls.flag("enabled").value_or(false);
  read_proxy_trust(proxy, tls, "serverName", "caCert");
  tls.refuse_the_rest_if_set();
  fields.refuse_the_rest_if_set();
  return proxy;
}

// As on E2B, the password and the authorities are left out.
nlohmann::ordered_json egress_proxy_json(const SocksProxy& proxy) {
  nlohmann::ordered_json json{{"address", proxy.address()}};
  if (!proxy.username.empty()) json["username"] = proxy.username;
  if (proxy.has_tls) json["tls"]["enabled"] = true;
  if (!proxy.tls_name.empty()) json["tls"]["serverName"] = proxy.tls_name;
  return json;
}

}  // namespace

// Asking for the internet gets the template's network, and no more.
SandboxNetwork network_in(Fields& fields, std::optional<bool> internet) {
  SandboxNetwork network{.denies_the_rest = internet == false};
  set_allowed(network, fields.list("allowOut"), "allowOut");
  set_denied(network, fields.list("denyOut"), "denyOut");
  network.dns_servers = dns_servers_in(fields, "dnsServers");
  if (fields.has("egressProxy")) network.proxy = egress_proxy_in(fields.object("egressProxy"));
  Fields rules = fields.object("rules");
  for (const std::string& host : rules.names()) {
    for (Fields& rule : rules.objects(host)) {
      Fields transform = rule.object("transform");
      add_credential(network, host, transform.object("headers"), "rules." + host);
      transform.refuse_the_rest_if_set();
      rule.refuse_the_rest_if_set();
    }
  }
  fields.refuse_the_rest_if_set();
  return network;
}

std::set<int> https_ports_in(Fields& fields) {
  std::set<int> ports = ports_in(fields, "httpsPorts");
  require(!ports.contains(kEnvdPort), fields.path_of("httpsPorts"),
          "cannot have 49983, which is for commands and files");
  return ports;
}

// The rules are left out, as they hold secrets.
nlohmann::ordered_json network_json(const SandboxOptions& options) {
  nlohmann::ordered_json json{{"allowPublicTraffic", options.has_public_ports}};
  if (!options.network.allow.empty()) json["allowOut"] = options.network.allow;
  if (!options.network.deny.empty()) json["denyOut"] = options.network.deny;
  if (!options.host_header.empty()) json["maskRequestHost"] = options.host_header;
  if (options.network.dns_servers) json["dnsServers"] = *options.network.dns_servers;
  if (options.network.proxy.is_set()) json["egressProxy"] = egress_proxy_json(options.network.proxy);
  if (!options.https_ports.empty()) json["httpsPorts"] = options.https_ports;
  return json;
}

std::vector<Route> network_routes() { return {{"PUT", "/sandboxes/*/network", replace_network}}; }

}  // namespace sandfleet::e2b
