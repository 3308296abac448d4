// What a route is given, and how one is found.
#pragma once

#include <span>

#include "api/http.hpp"
#include "api/keyed_runs.hpp"
#include "api/metrics.hpp"
#include "api/services.hpp"
#include "async/workers.hpp"
#include "core/outcome.hpp"

namespace sandfleet {

class LongLease;

struct ApiParts : Services {
  explicit ApiParts(Services services) : Services(std::move(services)) {}

  Metrics metrics;
  KeyedRuns keyed_runs{clock, ledger_path};
  Workers json_workers{2};
  Workers ledger_reader{1};  // Apart, so that a long query delays no run.
};

struct Call {
  HttpExchange& exchange;
  ApiParts& api;
  std::vector<std::string> segments;   // What stands for each * of the route's path.
  std::shared_ptr<LongLease> sandbox;  // For a route that works inside one, which is in use meanwhile.
};

// It may throw Refused.
using Serve = Task<HttpResponse> (*)(Call&);

struct Route {
  enum Takes : std::uint8_t { nothing_more, query, upload };  // An upload has a query too.

  std::string_view method;
  std::string_view path;
  Serve serve;
  Takes takes = nothing_more;
};

struct FoundRoute {
  const Route* route = nullptr;
  std::vector<std::string> segments;
  std::string other_methods;  // Those that the path takes, if none was found.
};

[[nodiscard]] FoundRoute find_route(std::span<const Route> routes, const HttpExchange& exchange);

// In constant time.
[[nodiscard]] bool is_secret(std::string_view given, std::string_view secret);

// The key in an `Authorization: Bearer` header, or nothing.
[[nodiscard]] std::string_view bearer_token(const HttpExchange& exchange);

[[nodiscard]] inline HttpResponse no_content() { return {.status = 204}; }

}  // namespace sandfleet
