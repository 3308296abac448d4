#include "api/common/large_json.hpp"
#include "api/common/network_fields.hpp"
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

}  // namespace

// Asking for the internet gets the template's network, and no more.
SandboxNetwork network_in(Fields& fields, std::optional<bool> internet) {
  SandboxNetwork network{.denies_the_rest = internet == false};
  set_allowed(network, fields.list("allowOut"), "allowOut");
  set_denied(network, fields.list("denyOut"), "denyOut");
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

// The rules are left out, as they hold secrets.
nlohmann::ordered_json network_json(const SandboxOptions& options) {
  nlohmann::ordered_json json{{"allowPublicTraffic", options.has_public_ports}};
  if (!options.network.allow.empty()) json["allowOut"] = options.network.allow;
  if (!options.network.deny.empty()) json["denyOut"] = options.network.deny;
  if (!options.host_header.empty()) json["maskRequestHost"] = options.host_header;
  return json;
}

std::vector<Route> network_routes() { return {{"PUT", "/sandboxes/*/network", replace_network}}; }

}  // namespace sandfleet::e2b
