#include "api/e2b/adapter.hpp"

#include <fmt/core.h>

#include "api/common/query.hpp"
#include "api/e2b/connect.hpp"
#include "api/e2b/services.hpp"
#include "api/e2b/volumes.hpp"
#include "api/http/problem.hpp"
#include "async/clock.hpp"
#include "core/json_text.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet::e2b {
namespace {

// E2B's services. Each has its own format for errors.
enum class Service : std::uint8_t { control, files, rpc, interpreter };

Service service_of(const HttpExchange& exchange) {
  if (exchange.header(kPortHeader) == std::to_string(kInterpreterPort)) return Service::interpreter;
  if (exchange.path() == "/files") return Service::files;
  if (exchange.header(kIdHeader).empty()) return Service::control;
  constexpr auto kPlainPaths = std::to_array<std::string_view>({"/health", "/envs", "/metrics", "/files/compose"});
  return std::ranges::count(kPlainPaths, exchange.path()) > 0 ? Service::files : Service::rpc;
}

HttpResponse coded_error(int status, const Refusal& refusal) {
  HttpResponse response{.status = status, .body = to_text({{"code", status}, {"message", refusal.detail}})};
  if (refusal.retry_after_s > 0) response.headers.emplace_back("Retry-After", std::to_string(refusal.retry_after_s));
  return response;
}

HttpResponse error_reply(HttpExchange& exchange, const Refusal& refusal) {
  using enum RefusalCode;
  const Service service = service_of(exchange);
  const int status = refusal.code == unknown_template ? 404 : http_status_of(refusal.code);
  if (service == Service::control) return coded_error(refusal.code == sandbox_lost ? 404 : status, refusal);

  // The SDKs take a dropped connection, and then this reply from /health, to mean that the sandbox has gone.
  const bool is_gone =
      refusal.code == sandbox_not_found || refusal.code == sandbox_lost || refusal.code == sandbox_paused;
  if (exchange.is_streaming() && (is_gone || service != Service::rpc)) exchange.abort();
  if (is_gone) {
    const std::string message = refusal.code == sandbox_paused ? "The sandbox was not found running: it is paused"
                                                               : "The sandbox was not found (" + refusal.detail + ")";
    return {.status = 502,
            .body = to_text({{"sandboxId", exchange.header(kIdHeader)}, {"message", message}, {"code", 502}})};
  }
  if (service == Service::rpc) return rpc_error(exchange, refusal);
  if (service == Service::files) return coded_error(status, refusal);
  // The JavaScript SDK shows only the status line.
  return {.status = status, .content_type = "text/plain", .body = refusal.detail, .reason = refusal.detail};
}

Task<HttpResponse> health(Call& /*call*/) { co_return no_content(); }

Task<HttpResponse> variables(Call& call) {
  HttpResponse response{.body = to_text(call.sandbox->options().env)};
  co_return response;
}

// Serves E2B's control API, and the services that E2B runs inside each sandbox. The main handler owns the adapter.
class Adapter final : public HttpHandler {
 public:
  explicit Adapter(ApiState& api) : api_(api) {
    for (const auto& part : {process_routes(), filesystem_routes(), transfer_routes(), metrics_routes()})
      envd_.insert(envd_.end(), part.begin(), part.end());
    for (const auto& part : {volume_routes(), volume_content_routes()})
      control_.insert(control_.end(), part.begin(), part.end());
  }

  std::optional<HttpResponse> screen(HttpExchange& exchange) override try {
    const Caller caller = caller_of(exchange);
    const std::shared_ptr<LongLivedSandbox> sandbox = sandbox_of(exchange).sandbox;
    // /health needs no token, so its requests must not count against the sandbox's tenant.
    if (exchange.path() != "/health") exchange.set_tenant(sandbox ? sandbox->options().payer.tenant : caller.tenant);
    if (route_of(exchange).route->takes == Route::upload) exchange.leave_body_unread();
    return std::nullopt;
  } catch (const Refused& refused) {
    return error_reply(exchange, refused.refusal());
  }

  Task<HttpResponse> handle(HttpExchange& exchange) override {
    std::shared_ptr<LongLivedSandbox> sandbox;
    try {
      FoundRoute found = route_of(exchange);
      Call call{exchange, api_, caller_of(exchange), std::move(found.segments)};
      const SandboxAccess access = sandbox_of(exchange);
      sandbox = access.sandbox;
      const std::stop_callback on_revocation(api_.keys.revocation(sandbox ? access.key_id : call.caller.key_id),
                                             [&exchange] { exchange.abort(); });
      if (sandbox) {
        // A health check must neither resume the sandbox nor keep it alive.
        if (exchange.path() != "/health") call.sandbox = co_await sandbox->begin_use(exchange.cancellation());
        if (sandbox->is_paused() && !sandbox->is_only_idle())
          throw Refused(RefusalCode::sandbox_paused, "the sandbox is paused");
      }
      co_return co_await found.route->serve(call);
    } catch (const Refused& refused) {
      co_return error_reply(exchange, sandbox ? sandbox->with_cause(refused.refusal()) : refused.refusal());
    }
  }

 private:
  [[nodiscard]] FoundRoute route_of(const HttpExchange& exchange) const {
    const Service service = service_of(exchange);
    const std::vector<Route>& inner = service == Service::interpreter ? interpreter_ : envd_;
    FoundRoute found = find_route(service == Service::control ? control_ : inner, exchange);
    if (found.route != nullptr) return found;
    throw Refused(RefusalCode::unsupported,
                  fmt::format("{} {} is not supported by sandfleet", exchange.method(), exchange.path()));
  }

  // Only the control API takes a key. A sandbox's own services take its token, as does a volume's content.
  [[nodiscard]] Caller caller_of(const HttpExchange& exchange) const {
    if (service_of(exchange) != Service::control) return {};
    if (exchange.path().starts_with(kVolumeContentRoot)) return holder_of_volume_token(api_, exchange);
    const std::string_view key = exchange.header("X-API-Key");
    const Route* route = find_route(control_, exchange).route;
    return authorise(api_.keys, api_.keys.identify(key) ? key : bearer_token(exchange),
                     route != nullptr ? route->access : Route::run);
  }

  // The sandbox that the request's token or signature opens. Empty for a request to the control API.
  [[nodiscard]] SandboxAccess sandbox_of(const HttpExchange& exchange) const {
    if (service_of(exchange) == Service::control) return {};
    const std::string_view token = exchange.header(kTokenHeader);
    if (exchange.path() == "/files" && token.empty()) return signer_of(exchange);

    const auto verify = [&](const std::string& secret) {
      return api_.tokens.verify(token.empty() ? exchange.header(kTrafficTokenHeader) : token, secret);
    };
    std::shared_ptr<LongLivedSandbox> sandbox = api_.sandboxes.find_any(
        std::string(exchange.header(kIdHeader)), [&](const std::string& secret) { return verify(secret).has_value(); });
    const std::optional<std::string> key_id = verify(sandbox->identity().secret);
    const bool is_open_to_all = exchange.path() == "/health" && exchange.method() == "GET" && token.empty();
    if (!is_open_to_all && !key_id)
      throw Refused(RefusalCode::unauthorized,
                    "send the sandbox's token as X-Access-Token, from a key that is not revoked");
    return {std::move(sandbox), key_id.value_or("")};
  }

  [[nodiscard]] SandboxAccess signer_of(const HttpExchange& exchange) const {
    Query query(exchange.query());
    std::string signature = query.text("signature").value_or("");
    std::ranges::replace(signature, ' ', '+');
    const std::optional<std::int64_t> expiry = query.integer("signature_expiration", INT32_MIN, 1LL << 40);
    const std::string before =
        fmt::format("{}:{}:{}:", query.text("path").value_or(""), exchange.method() == "POST" ? "write" : "read",
                    query.text("username").value_or(""));
    const std::string after = expiry ? fmt::format(":{}", *expiry) : "";
    std::optional<SandboxAccess> signer = api_.tokens.find_signer({signature, before, after});
    if (!signer) {
      throw Refused(RefusalCode::unauthorized,
                    "send the sandbox's token as X-Access-Token, or a valid signature. A signature ends with its "
                    "sandbox, and with the key that it came from");
    }
    if (expiry && api_.clock.wall_time() > WallTime(std::chrono::seconds(*expiry)))
      throw Refused(RefusalCode::unauthorized, "signature is already expired");
    return std::move(*signer);
  }

  ApiState& api_;
  std::vector<Route> control_ = control_routes();
  std::vector<Route> envd_{{"GET", "/health", health}, {"GET", "/envs", variables}};
  std::vector<Route> interpreter_ = interpreter_routes();
};

}  // namespace

bool is_for_adapter(const HttpExchange& exchange) {
  const std::string_view path = exchange.path();
  if (path.starts_with("/v1/")) return false;
  constexpr auto kRoots =
      std::to_array<std::string_view>({"/sandboxes", "/v2/", "/v3/", "/files", "/templates", "/default-templates",
                                       "/snapshots", "/volumes", kVolumeContentRoot, "/secrets"});
  return !exchange.header(kIdHeader).empty() ||
         std::ranges::any_of(kRoots, [path](std::string_view root) { return path.starts_with(root); });
}

std::unique_ptr<HttpHandler> make_adapter(ApiState& api) { return std::make_unique<Adapter>(api); }

}  // namespace sandfleet::e2b
