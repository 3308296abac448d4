// A sandbox's own settings, which a client gives when it creates the sandbox, and may change later.
#include <fmt/ranges.h>

#include "api/common/large_json.hpp"
#include "api/common/network_fields.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/own_network.hpp"

namespace sandfleet {
namespace {

void read_lists(Fields& fields, SandboxNetwork& network) {
  network = {.denies_the_rest = true, .headers = std::move(network.headers), .proxy = std::move(network.proxy)};
  if (fields.has_list("network")) return set_allowed(network, fields.list("network"), "network");
  if (fields.text_size("network") > 0) {
    const std::string word = fields.required("network");
    require(word == "none" || word == kPublicInternet || word == "template", "network",
            R"(must be "none", "public", "template", a list, or an object with allow and deny)");
    if (word == kPublicInternet) network.allow = {word};
    network.denies_the_rest = word != "template";
    return;
  }
  Fields lists = fields.object("network");
  network.denies_the_rest = !lists.has("deny");
  set_allowed(network, lists.list("allow"), "network.allow");
  set_denied(network, lists.list("deny"), "network.deny");
  network.dns_servers = dns_servers_in(lists, "dns_servers");
  lists.refuse_the_rest();
}

SocksProxy read_proxy(Fields& fields) {
  if (fields.text_size("proxy") > 0) {
    require(fields.required("proxy") == "none", "proxy", R"(must be "none", or an object with an address)");
    return {};
  }
  Fields given = fields.object("proxy");
  SocksProxy proxy = proxy_in(given);
  proxy.has_tls = given.flag("tls").value_or(false);
  read_proxy_trust(proxy, given, "tls_name", "tls_authorities");
  given.refuse_the_rest();
  return proxy;
}

Task<HttpResponse> change_settings(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const auto sandbox = call.named_sandbox();
  const bool changes_network = fields.has("network") || fields.has("credentials") || fields.has("proxy");
  SandboxNetwork network = network_in(fields, sandbox->options().network);
  const std::optional<bool> are_ports_public = fields.flag("public_ports");
  const OwnSize size = own_size_in(fields);
  fields.refuse_the_rest();
  if (changes_network) check_network(network, sandbox->spec());  // So that a refused request changes nothing.
  if (size.is_set()) {
    call.sandbox = co_await sandbox->begin_use(call.exchange.cancellation());
    co_await sandbox->resize(size);
  }
  if (changes_network) sandbox->set_network(std::move(network));
  if (are_ports_public) sandbox->set_public_ports(*are_ports_public);
  co_await sandbox->commit();
  co_return json_reply(sandbox_json(*sandbox));
}

}  // namespace

OwnSize own_size_in(Fields& fields) {
  OwnSize size;
  if (const auto cpu = fields.take("cpu")) {
    require(cpu->is_number() && cpu->get<double>() >= 0.01, "cpu", "must be a number of cores, from 0.01");
    size.cpu = cpu->get<double>();
  }
  if (const auto mib = fields.integer("memory_mib", 8, INT32_MAX)) size.memory_bytes = *mib * kMiB;
  if (const auto mib = fields.integer("disk_mib", 1, INT32_MAX)) size.disk_bytes = *mib * kMiB;
  return size;
}

SandboxNetwork network_in(Fields& fields, SandboxNetwork network) {
  if (fields.has("network")) read_lists(fields, network);
  if (fields.has("proxy")) network.proxy = read_proxy(fields);
  if (fields.has("credentials")) network.headers.clear();
  Fields hosts = fields.object("credentials");
  for (const std::string& host : hosts.names())
    add_credential(network, host, hosts.object(host), "credentials." + host);
  return network;
}

std::string describe_network(const LongLivedSandbox& sandbox) {
  const SandboxNetwork& own = sandbox.options().network;
  const std::vector<std::string> own_allowed = own.allow_with_dns_servers();
  const std::vector<std::string>& allowed = own.denies_the_rest ? own_allowed : sandbox.spec().network;
  if (allowed.empty() || sandbox.spec().network.empty()) return "none";
  std::string text = fmt::format("{}", fmt::join(allowed, ", "));
  if (own.denies_the_rest || own.deny.empty()) return text;
  text += fmt::format("; not {}", fmt::join(own.deny, ", "));
  return own_allowed.empty() ? text : text + fmt::format("; but {}", fmt::join(own_allowed, ", "));
}

std::vector<Route> settings_routes() { return {{"PATCH", "/v1/sandboxes/*", change_settings}}; }

}  // namespace sandfleet
