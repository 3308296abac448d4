// The native routes under /v1/sandboxes. docs/sandboxes.md describes them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "api/common/call.hpp"

namespace sandfleet {

[[nodiscard]] std::vector<Route> lifecycle_routes();
[[nodiscard]] std::vector<Route> command_routes();
[[nodiscard]] std::vector<Route> file_routes();
[[nodiscard]] std::vector<Route> context_routes();

// Sets `call.sandbox` from the path, and serves the route.
[[nodiscard]] Task<HttpResponse> serve_inside(Call& call, Serve serve);

template <Serve serve>
Task<HttpResponse> inside(Call& call) {
  return serve_inside(call, serve);
}

[[nodiscard]] HttpResponse json_reply(const nlohmann::ordered_json& body, int status = 200);

void begin_events(Call& call);

// Those of the sandbox that came after the mark, if there are any.
void add_new_denials(const Call& call, DenialMark mark, nlohmann::ordered_json& result);

// Refuses one above the template's.
[[nodiscard]] std::optional<Duration> checked_timeout(const Call& call, std::optional<Duration> timeout);

}  // namespace sandfleet
