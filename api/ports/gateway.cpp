#include "api/ports/gateway.hpp"

#include <nlohmann/json.hpp>

#include "api/http/problem.hpp"
#include "api/ports/credentials.hpp"
#include "api/ports/headers.hpp"
#include "api/ports/tls_to_server.hpp"
#include "core/json_text.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet::ports {
namespace {

// On E2B's two ways, errors have E2B's form. A 404 or a 409 would pass for the server's own.
HttpResponse error_reply(const Address& address, const Refusal& refusal) {
  using enum RefusalCode;
  HttpResponse response = problem(refusal);
  response.headers.emplace_back("Sandfleet-Refusal", name_of(refusal.code));
  if (address.way == Address::path) return response;
  std::string message = refusal.detail;
  if (refusal.code == sandbox_not_found || refusal.code == sandbox_lost || refusal.code == sandbox_paused) {
    response.status = 502;
    message = "The sandbox was not found (" + message + ")";
  }
  if (refusal.code == port_closed) message = "The sandbox is running but port is not open";
  response.content_type = "application/json";
  response.body = to_text(
      {{"sandboxId", address.sandbox}, {"port", address.port}, {"message", message}, {"code", response.status}});
  return response;
}

bool is_browsers_visit(const HttpExchange& exchange) {
  return exchange.method() == "GET" && exchange.header("Accept").find("text/html") != std::string_view::npos;
}

Task<> pass_on(ApiState& api, HttpExchange& exchange, const Address& address, const Access& access) {
  const auto abort = [&exchange] { exchange.abort(); };
  const std::stop_callback on_revocation(api.keys.revocation(access.key_id), abort);
  const auto expiry = access.pass ? api.clock.after(access.pass->expires - api.clock.wall_time(), abort) : nullptr;
  const LongLivedSandbox::InUse sandbox = co_await access.sandbox->begin_use(exchange.cancellation());
  const std::shared_ptr<ByteStream> server = co_await sandbox->ports().connect(address.port, exchange.cancellation());
  std::optional<TlsStream> tls;
  if (sandbox->options().https_ports.contains(address.port))
    co_await begin_tls(tls.emplace(*server), api.clock, exchange.cancellation());
  ByteStream& stream = tls ? *tls : *server;

  RelayOrder order{address.target, exchange.headers(),
                   [&](HttpHeaders& headers) { edit_reply_headers(address, tls.has_value(), headers); }};
  remove_credentials(api, order.headers);
  edit_request_headers(address, api.sandbox_domain, sandbox->options().host_header, order.headers);
  co_await exchange.relay(stream, std::move(order));
}

}  // namespace

std::optional<HttpResponse> screen(ApiState& api, HttpExchange& exchange, Address address) try {
  const Access access = find_access(api, exchange, address, take_pass(address.target));
  if (address.port == 0) throw Refused(RefusalCode::invalid_field, "the port must be a number from 1 to 65535");
  if (!address.target.starts_with('/')) throw Refused(RefusalCode::malformed_request, "the path must begin with /");
  exchange.set_tenant(access.sandbox->options().payer.tenant);
  exchange.leave_body_unread();
  return std::nullopt;
} catch (const Refused& refused) {
  return error_reply(address, refused.refusal());
}

Task<HttpResponse> handle(ApiState& api, HttpExchange& exchange, Address address) {
  const std::string link = take_pass(address.target);
  Access access;
  try {
    access = find_access(api, exchange, address, link);
    if (access.is_from_link && is_browsers_visit(exchange)) co_return welcome(api, address, link, *access.pass);
    co_await pass_on(api, exchange, address, access);
  } catch (const Refused& refused) {
    co_return error_reply(address, access.sandbox ? access.sandbox->with_cause(refused.refusal()) : refused.refusal());
  }
  co_return HttpResponse();
}

}  // namespace sandfleet::ports
