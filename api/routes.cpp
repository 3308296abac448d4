#include "api/routes.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>

#include <boost/algorithm/string/predicate.hpp>

#include "api/costs_route.hpp"
#include "api/pools_route.hpp"
#include "api/problem.hpp"
#include "api/runs_route.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

// What stands for the * in `pattern`, which is one segment, if `path` fits it.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return path == pattern ? std::optional(std::string_view()) : std::nullopt;
  if (!path.starts_with(pattern.substr(0, star))) return std::nullopt;
  const std::string_view segment = path.substr(star, path.find('/', star) - star);
  return path.substr(star + segment.size()) == pattern.substr(star + 1) ? std::optional(segment) : std::nullopt;
}

bool announces_body(const HttpExchange& exchange) {
  return exchange.header("Content-Length").find_first_not_of('0') != std::string_view::npos ||
         !exchange.header("Transfer-Encoding").empty();
}

class Routes final : public HttpHandler {
 public:
  Routes(Services services, std::string admin_key) : services_(std::move(services)), admin_key_(std::move(admin_key)) {}

  std::optional<HttpResponse> screen(const HttpExchange& exchange) override {
    const std::string_view path = exchange.path();
    if ((path.starts_with("/v1") || path == "/metrics") && !has_key(exchange)) {
      return problem({RefusalCode::unauthorized, "send the API key as `Authorization: Bearer KEY`"});
    }
    const Route* route = find_route(path);
    if (route == nullptr) return problem({RefusalCode::not_found, fmt::format("there is no route {}", path)});
    if (route->method != (exchange.method() == "HEAD" ? "GET" : exchange.method())) {
      HttpResponse refusal =
          problem({RefusalCode::method_not_allowed, fmt::format("{} takes {}", path, route->method)});
      refusal.headers.emplace_back("Allow", route->method);
      return refusal;
    }
    // It would take from the memory that is set aside for bodies, which on some routes needs no key.
    if (route->method == "GET" && announces_body(exchange)) {
      return problem({RefusalCode::malformed_request, fmt::format("GET {} takes no body", path)});
    }
    // Ignoring a filter would pass off the whole as the part that was asked for.
    if (path.starts_with("/v1") && !route->has_parameters && !exchange.query().empty()) {
      return problem({RefusalCode::invalid_field, fmt::format("{}: {} takes no parameters", exchange.query(), path)});
    }
    return std::nullopt;
  }

  Task<HttpResponse> handle(HttpExchange& exchange) override {
    return (this->*find_route(exchange.path())->serve)(exchange);
  }

 private:
  static constexpr std::string_view kHintsPath = "/v1/pools/*/hints";

  struct Route {
    std::string_view method;
    std::string_view path;
    Task<HttpResponse> (Routes::*serve)(HttpExchange&);
    bool has_parameters = false;
  };

  static const Route* find_route(std::string_view path) {
    static constexpr auto kRoutes = std::to_array<Route>({{"POST", "/v1/runs", &Routes::run},
                                                          {"GET", "/v1/pools", &Routes::pools},
                                                          {"POST", kHintsPath, &Routes::hints},
                                                          {"GET", "/v1/costs", &Routes::costs, true},
                                                          {"GET", "/metrics", &Routes::metrics},
                                                          {"GET", "/healthz", &Routes::health},
                                                          {"GET", "/readyz", &Routes::readiness}});
    const auto* found =
        std::ranges::find_if(kRoutes, [path](const Route& route) { return match(route.path, path).has_value(); });
    return found == kRoutes.end() ? nullptr : found;
  }

  [[nodiscard]] bool has_key(const HttpExchange& exchange) const {
    constexpr std::string_view kScheme = "Bearer ";
    const std::string_view given = exchange.header("Authorization");
    return given.size() == kScheme.size() + admin_key_.size() && boost::algorithm::istarts_with(given, kScheme) &&
           CRYPTO_memcmp(given.data() + kScheme.size(), admin_key_.data(), admin_key_.size()) == 0;
  }

  Task<HttpResponse> run(HttpExchange& exchange) { return post_run(exchange, services_.runs, metrics_, json_workers_); }

  Task<HttpResponse> pools(HttpExchange& /*exchange*/) { co_return get_pools(services_); }

  Task<HttpResponse> hints(HttpExchange& exchange) {
    co_return post_hint(match(kHintsPath, exchange.path()).value_or(""), exchange.take_body(), services_.scheduler);
  }

  Task<HttpResponse> costs(HttpExchange& exchange) { return get_costs(exchange, services_, ledger_reader_); }

  Task<HttpResponse> metrics(HttpExchange& /*exchange*/) {
    co_return HttpResponse{.content_type = "text/plain; version=0.0.4", .body = metrics_.scrape(services_)};
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): the route table holds members.
  Task<HttpResponse> health(HttpExchange& /*exchange*/) {
    co_return HttpResponse{.content_type = "text/plain", .body = "ok\n"};
  }

  Task<HttpResponse> readiness(HttpExchange& /*exchange*/) {
    const std::optional<std::string> reason = services_.scheduler.unready_reason();
    co_return HttpResponse{reason ? 503 : 200, "text/plain", reason.value_or("ready") + "\n"};
  }

  Services services_;
  std::string admin_key_;
  Metrics metrics_;
  Workers json_workers_{2};
  Workers ledger_reader_{1};  // Apart, so that a long query delays no run.
};

}  // namespace

std::unique_ptr<HttpHandler> make_routes(Services services, std::string admin_key) {
  return std::make_unique<Routes>(std::move(services), std::move(admin_key));
}

}  // namespace sandfleet
