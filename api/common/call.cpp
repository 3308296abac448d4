#include "api/common/call.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>

#include <boost/algorithm/string/predicate.hpp>

#include "scheduler/scheduler.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/volume_store.hpp"

namespace sandfleet {
namespace {

std::optional<std::vector<std::string>> match(std::string_view pattern, std::string_view path) {
  std::vector<std::string> segments;
  for (auto star = pattern.find('*'); star != std::string_view::npos; star = pattern.find('*')) {
    if (!path.starts_with(pattern.substr(0, star))) return std::nullopt;
    const std::string& segment = segments.emplace_back(path.substr(star, path.find('/', star) - star));
    if (segment.empty()) return std::nullopt;
    path.remove_prefix(star + segment.size());
    pattern.remove_prefix(star + 1);
  }
  if (path != pattern) return std::nullopt;
  return segments;
}

}  // namespace

FoundRoute find_route(std::span<const Route> routes, const HttpExchange& exchange) {
  const std::string_view method = exchange.method() == "HEAD" ? "GET" : exchange.method();
  const std::string_view path = exchange.path();
  FoundRoute found;
  for (const Route& route : routes) {
    auto segments = match(route.path, path);
    if (!segments) continue;
    if (route.method == method) return {&route, std::move(*segments)};
    found.other_methods.append(found.other_methods.empty() ? "" : ", ").append(route.method);
  }
  return found;
}

// Tokens are issued again for adopted sandboxes, so that their signed URLs go on working.
ApiState::ApiState(Services services, std::string admin_key)
    : Services(std::move(services)), keys(ledger_path, std::move(admin_key)) {
  const SandboxPage adopted = sandboxes.list({.limit = SIZE_MAX}, {.tenant = kOperator, .role = Role::admin});
  for (const std::shared_ptr<LongLivedSandbox>& sandbox : adopted.sandboxes) {
    for (const std::string& key_id : sandbox->token_keys()) std::ignore = tokens.issue(sandbox, key_id);
  }
}

std::shared_ptr<LongLivedSandbox> Call::named_sandbox() const { return api.sandboxes.find(segments.at(0), caller); }

void Call::count_request() const {
  const OrRefusal<void> counted = api.scheduler.tenants().count_request(caller.tenant);
  if (!counted) api.metrics.count(counted.error());
  or_throw(counted);
}

Task<HttpResponse> serve_in_volume(Call& call, Serve serve) {
  call.volume_files = co_await call.api.volumes.open_files(call.segments.at(0), call.caller);
  co_return co_await serve(call);
}

Caller authorise(const KeyRing& keys, std::string_view secret, Route::Access access) {
  if (access == Route::no_key) return {};
  std::optional<Caller> caller = keys.identify(secret);
  if (!caller) throw Refused(RefusalCode::unauthorized, "send a valid API key as `Authorization: Bearer KEY`");
  const bool is_allowed =
      access == Route::any_key || caller->role == Role::admin || (access == Route::run && caller->role == Role::run) ||
      (access == Route::costs && caller->role == Role::costs) || (access == Route::fleet && caller->sees_all());
  if (is_allowed) return std::move(*caller);
  throw Refused(RefusalCode::forbidden, fmt::format("a key of tenant {} with the role {} may not do that",
                                                    caller->tenant, name_of(caller->role)));
}

bool is_secret(std::string_view given, std::string_view secret) {
  return !given.empty() && given.size() == secret.size() &&
         CRYPTO_memcmp(given.data(), secret.data(), secret.size()) == 0;
}

std::string_view bearer_token(const HttpExchange& exchange) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view given = exchange.header("Authorization");
  return boost::algorithm::istarts_with(given, kScheme) ? given.substr(kScheme.size()) : std::string_view();
}

}  // namespace sandfleet
