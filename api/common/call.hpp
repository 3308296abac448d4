// What a route's function is given, and how a request is matched with a route.
#pragma once

#include <span>

#include "api/common/activity.hpp"
#include "api/common/key_ring.hpp"
#include "api/common/metrics.hpp"
#include "api/common/sandbox_tokens.hpp"
#include "api/common/services.hpp"
#include "api/http/message.hpp"
#include "async/clock.hpp"
#include "async/fair_thread_pool.hpp"
#include "core/outcome.hpp"
#include "services/runs/keyed_runs.hpp"

namespace sandfleet {

class Files;
class LongLivedSandbox;

// What all routes share: the daemon's services, and the API's own state. The handler from `make_routes` owns it.
struct ApiState : Services {
  ApiState(Services services, std::string admin_key);

  void count(const std::string& template_name, const RunResult& run) {
    metrics.count(template_name, run);
    activity.count(run, clock.now());
  }

  KeyRing keys;
  SandboxTokens tokens{keys};
  std::multimap<std::string, std::stop_source> mcp_calls;  // Calls under way, so that a client can cancel its own.
  Metrics metrics{clock, scheduler};
  Activity activity{clock.now()};
  KeyedRuns keyed_runs{clock, ledger_path};
  FairThreadPool ledger_reader{2, 1};  // Separate threads, so that a long query delays no run.
};

// One request, as a route's function sees it. It lasts until that function returns.
struct Call {
  HttpExchange& exchange;
  ApiState& api;
  Caller caller;                              // Empty on a route that takes no key.
  std::vector<std::string> segments;          // What stands for each * of the route's path.
  std::shared_ptr<LongLivedSandbox> sandbox;  // Set for a route that works in a sandbox, and keeps it in use.
  std::shared_ptr<Files> volume_files;        // Set for a route that works in a volume.

  // The sandbox that the path names. Throws Refused unless the caller may see that sandbox.
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> named_sandbox() const;

  // Counts a request that begins work against its tenant's rate limit. Throws Refused past the limit.
  void count_request() const;
};

// A route's function. It may throw Refused.
using Serve = Task<HttpResponse> (*)(Call&);

struct Route {
  // What the route takes besides its path and an ordinary body. `upload` is a query, and a body that is read in parts.
  enum Takes : std::uint8_t { nothing_more, query, upload };
  // Which keys open the route. `fleet` is for keys that may see all tenants. An admin key opens every route.
  enum Access : std::uint8_t { run, costs, fleet, admin, any_key, no_key };

  std::string_view method;
  std::string_view path;
  Serve serve;
  Takes takes = nothing_more;
  Access access = run;
};

struct FoundRoute {
  const Route* route = nullptr;
  std::vector<std::string> segments;
  std::string other_methods;  // If no route matched: the methods that the path does take.
};

[[nodiscard]] FoundRoute find_route(std::span<const Route> routes, const HttpExchange& exchange);

// Returns whose key `secret` is. Throws Refused unless the key opens routes with that access.
[[nodiscard]] Caller authorise(const KeyRing& keys, std::string_view secret, Route::Access access);

// Compares in constant time.
[[nodiscard]] bool is_secret(std::string_view given, std::string_view secret);

// The key in an `Authorization: Bearer` header, or an empty string.
[[nodiscard]] std::string_view bearer_token(const HttpExchange& exchange);

// Sets `call.volume_files` from the path, and serves the route.
[[nodiscard]] Task<HttpResponse> serve_in_volume(Call& call, Serve serve);

// Wraps the function of a route that works in a volume, for a route table.
template <Serve serve>
Task<HttpResponse> in_volume(Call& call) {
  return serve_in_volume(call, serve);
}

[[nodiscard]] inline HttpResponse no_content() { return {.status = 204}; }

}  // namespace sandfleet
