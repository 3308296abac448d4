#include "api/routes.hpp"

#include <fmt/core.h>

#include "api/common/event_stream.hpp"
#include "api/common/query.hpp"
#include "api/dashboard/routes.hpp"
#include "api/e2b/adapter.hpp"
#include "api/http/problem.hpp"
#include "api/mcp/route.hpp"
#include "api/ports/gateway.hpp"
#include "api/ports/links.hpp"
#include "api/v1/activity_routes.hpp"
#include "api/v1/admin_routes.hpp"
#include "api/v1/build_routes.hpp"
#include "api/v1/costs_route.hpp"
#include "api/v1/openapi.hpp"
#include "api/v1/placement_route.hpp"
#include "api/v1/pools_route.hpp"
#include "api/v1/runs_route.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "api/v1/simple_openapi.hpp"
#include "api/v1/tools_routes.hpp"
#include "api/v1/volumes_routes.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

Task<HttpResponse> metrics(Call& call) {
  co_return HttpResponse{.content_type = "text/plain; version=0.0.4", .body = call.api.metrics.scrape(call.api)};
}

Task<HttpResponse> health(Call& /*call*/) { co_return HttpResponse{.content_type = "text/plain", .body = "ok\n"}; }

Task<HttpResponse> readiness(Call& call) {
  const std::optional<std::string> reason = call.api.scheduler.unready_reason();
  co_return HttpResponse{reason ? 503 : 200, "text/plain", reason.value_or("ready") + "\n"};
}

Task<HttpResponse> openapi(Call& call) {
  if (!Query(call.exchange.query()).flag("simple")) co_return HttpResponse{.body = std::string(openapi_json())};
  static const std::string simple = simple_openapi(openapi_json());
  co_return HttpResponse{.body = simple};
}

std::vector<Route> native_routes() {
  std::vector<Route> routes{{"POST", "/v1/runs", post_run},
                            {"GET", "/v1/pools", get_pools, Route::query, Route::fleet},
                            {"POST", "/v1/pools/*/hints", post_hint},
                            {"GET", "/v1/placement", get_placement, Route::nothing_more, Route::fleet},
                            {"GET", "/v1/costs", get_costs, Route::query, Route::costs},
                            {"GET", "/metrics", metrics, Route::query, Route::fleet},
                            {"GET", "/healthz", health, Route::query, Route::no_key},
                            {"GET", "/readyz", readiness, Route::query, Route::no_key},
                            {"GET", "/openapi.json", openapi, Route::query, Route::no_key}};
  for (const auto& part : {tools_routes(), lifecycle_routes(), command_routes(), file_routes(), context_routes(),
                           snapshot_routes(), settings_routes(), history_routes(), ports::link_routes(), mcp::routes(),
                           build_routes(), volume_routes(), admin_routes(), activity_routes(), dashboard_routes()}) {
    routes.insert(routes.end(), part.begin(), part.end());
  }
  return routes;
}

bool announces_body(const HttpExchange& exchange) {
  return exchange.header("Content-Length").find_first_not_of('0') != std::string_view::npos ||
         !exchange.header("Transfer-Encoding").empty();
}

bool is_revoking_own_key(const Call& call) { return call.exchange.path() == "/v1/keys/" + call.caller.key_id; }

class Routes final : public HttpHandler {
 public:
  Routes(Services services, std::string admin_key)
      : api_(std::move(services), std::move(admin_key)), e2b_(e2b::make_adapter(api_)) {}

  std::optional<HttpResponse> screen(HttpExchange& exchange) override {
    if (auto address = ports::address_of(exchange, api_.sandbox_domain))
      return ports::screen(api_, exchange, std::move(*address));
    const std::string_view path = exchange.path();
    // A GET's body is refused. It would take from the memory for bodies, and some GET routes need no key.
    const bool is_bodiless = exchange.method() == "GET" || exchange.method() == "HEAD";
    const auto stray_body = [&] {
      return problem({RefusalCode::malformed_request, fmt::format("GET {} takes no body", path)});
    };
    if (e2b::is_for_adapter(exchange))
      return is_bodiless && announces_body(exchange) ? stray_body() : e2b_->screen(exchange);

    const FoundRoute found = find_route(routes_, exchange);
    const bool is_guarded = path.starts_with("/v1") || path == "/metrics" || path == "/mcp";
    try {
      const Route::Access if_unknown = is_guarded ? Route::any_key : Route::no_key;
      exchange.set_tenant(
          authorise(api_.keys, bearer_token(exchange), found.route != nullptr ? found.route->access : if_unknown)
              .tenant);
    } catch (const Refused& refused) {
      return problem(refused.refusal());
    }
    if (!found.other_methods.empty()) {
      HttpResponse refusal =
          problem({RefusalCode::method_not_allowed, fmt::format("{} takes {}", path, found.other_methods)});
      refusal.headers.emplace_back("Allow", found.other_methods);
      return refusal;
    }
    if (found.route == nullptr) return problem({RefusalCode::not_found, fmt::format("there is no route {}", path)});
    if (is_bodiless && announces_body(exchange)) return stray_body();
    // If a filter were ignored, the client would take the full result for the filtered result.
    if (found.route->takes == Route::nothing_more && !exchange.query().empty()) {
      return problem({RefusalCode::invalid_field, fmt::format("{}: {} takes no parameters", exchange.query(), path)});
    }
    if (found.route->takes == Route::upload) exchange.leave_body_unread();
    return std::nullopt;
  }

  Task<HttpResponse> handle(HttpExchange& exchange) override {
    if (auto address = ports::address_of(exchange, api_.sandbox_domain))
      return ports::handle(api_, exchange, std::move(*address));
    return e2b::is_for_adapter(exchange) ? e2b_->handle(exchange) : handle_native(exchange);
  }

 private:
  Task<HttpResponse> handle_native(HttpExchange& exchange) {
    FoundRoute found = find_route(routes_, exchange);
    Call call{exchange, api_, {}, std::move(found.segments)};
    try {
      // The key is checked again, as it may have been revoked while the body arrived.
      call.caller = authorise(api_.keys, bearer_token(exchange), found.route->access);
      const std::stop_callback on_revocation(api_.keys.revocation(call.caller.key_id), [&call] {
        if (!is_revoking_own_key(call)) call.exchange.abort();
      });
      co_return co_await found.route->serve(call);
    } catch (const Refused& refused) {
      co_return problem_for(exchange, call.sandbox ? call.sandbox->with_cause(refused.refusal()) : refused.refusal());
    }
  }

  ApiState api_;
  std::vector<Route> routes_ = native_routes();
  std::unique_ptr<HttpHandler> e2b_;
};

}  // namespace

std::unique_ptr<HttpHandler> make_routes(Services services, std::string admin_key) {
  return std::make_unique<Routes>(std::move(services), std::move(admin_key));
}

}  // namespace sandfleet
