// What a route is given, and how one is found.
#pragma once

#include <span>

#include "api/common/activity.hpp"
#include "api/common/key_ring.hpp"
#include "api/common/metrics.hpp"
#include "api/common/services.hpp"
#include "api/e2b/tokens.hpp"
#include "api/http/message.hpp"
#include "async/clock.hpp"
#include "async/fair_workers.hpp"
#include "core/outcome.hpp"
#include "services/runs/keyed_runs.hpp"

namespace sandfleet {

class LongLivedSandbox;

struct ApiParts : Services {
  ApiParts(Services services, std::string admin_key)
      : Services(std::move(services)), keys(ledger_path, std::move(admin_key)) {}

  void count(const std::string& template_name, const RunResult& run) {
    metrics.count(template_name, run);
    activity.count(run, clock.now());
  }

  KeyRing keys;
  e2b::Tokens e2b_tokens{keys};
  std::multimap<std::string, std::stop_source> mcp_calls;  // Under way, for their client to cancel.
  Metrics metrics{clock};
  Activity activity{clock.now()};
  KeyedRuns keyed_runs{clock, ledger_path};
  FairWorkers ledger_reader{2, 1};  // Threads of its own, so that a long query delays no run.
};

struct Call {
  HttpExchange& exchange;
  ApiParts& api;
  Caller caller;                              // Empty on a route that takes no key.
  std::vector<std::string> segments;          // What stands for each * of the route's path.
  std::shared_ptr<LongLivedSandbox> sandbox;  // For a route that works inside one, which is in use meanwhile.

  // The one that the path names, if it is the caller's. Throws Refused.
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> named_sandbox() const;

  // For a request that begins work. Throws Refused past the tenant's rate.
  void count_request() const;
};

// It may throw Refused.
using Serve = Task<HttpResponse> (*)(Call&);

struct Route {
  enum Takes : std::uint8_t { nothing_more, query, upload };                 // An upload has a query too.
  enum Access : std::uint8_t { run, costs, fleet, admin, any_key, no_key };  // `fleet` is to watch all tenants.

  std::string_view method;
  std::string_view path;
  Serve serve;
  Takes takes = nothing_more;
  Access access = run;
};

struct FoundRoute {
  const Route* route = nullptr;
  std::vector<std::string> segments;
  std::string other_methods;  // Those that the path takes, if none was found.
};

[[nodiscard]] FoundRoute find_route(std::span<const Route> routes, const HttpExchange& exchange);

// Throws Refused unless the key opens routes of that kind.
[[nodiscard]] Caller authorise(const KeyRing& keys, std::string_view secret, Route::Access access);

// In constant time.
[[nodiscard]] bool is_secret(std::string_view given, std::string_view secret);

// The key in an `Authorization: Bearer` header, or nothing.
[[nodiscard]] std::string_view bearer_token(const HttpExchange& exchange);

[[nodiscard]] inline HttpResponse no_content() { return {.status = 204}; }

}  // namespace sandfleet
