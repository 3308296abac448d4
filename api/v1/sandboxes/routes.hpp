// The native routes under /v1/sandboxes and /v1/snapshots. docs/sandboxes.md and docs/snapshots.md describe them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "api/common/call.hpp"
#include "core/own_size.hpp"
#include "core/sandbox_network.hpp"
#include "core/snapshot.hpp"

namespace sandfleet {

class Fields;

[[nodiscard]] std::vector<Route> lifecycle_routes();
[[nodiscard]] std::vector<Route> command_routes();
[[nodiscard]] std::vector<Route> file_routes();
[[nodiscard]] std::vector<Route> context_routes();
[[nodiscard]] std::vector<Route> snapshot_routes();
[[nodiscard]] std::vector<Route> settings_routes();
[[nodiscard]] std::vector<Route> history_routes();

[[nodiscard]] nlohmann::ordered_json sandbox_json(const LongLivedSandbox& sandbox);

// Takes a request's `cpu`, `memory_mib` and `disk_mib`.
[[nodiscard]] OwnSize own_size_in(Fields& fields);
// Takes a request's `network` and `credentials`. What it leaves out stays as in `network`.
[[nodiscard]] SandboxNetwork network_in(Fields& fields, SandboxNetwork network);
[[nodiscard]] std::string describe_network(const LongLivedSandbox& sandbox);

// Takes a request's `memory`.
[[nodiscard]] MemoryWish memory_wish_in(Fields& fields);
// Adds `memory` and `why_no_memory` to a reply.
void add_kept_memory(const KeptMemory& memory, nlohmann::ordered_json& reply);

// If `tenant` is given, returns a caller who sees only what that tenant has. Otherwise returns `caller`.
[[nodiscard]] Caller narrowed_to(const Caller& caller, const std::optional<std::string>& tenant);

// Sets `call.sandbox` from the path, and serves the route.
[[nodiscard]] Task<HttpResponse> serve_in_sandbox(Call& call, Serve serve);

// Wraps the function of a route that works in a sandbox, for a route table.
template <Serve serve>
Task<HttpResponse> in_sandbox(Call& call) {
  return serve_in_sandbox(call, serve);
}

[[nodiscard]] HttpResponse json_reply(const nlohmann::ordered_json& body, int status = 200);

// Begins a stream of server-sent events, with pings while the stream is silent.
void begin_events(Call& call);

// Adds `network_denied` to `result`, if the sandbox's network has denied anything since `mark`.
void add_new_denials(const Call& call, DenialMark mark, nlohmann::ordered_json& result);

// Returns `timeout`. Throws Refused if it is above the template's limit.
[[nodiscard]] std::optional<Duration> checked_timeout(const Call& call, std::optional<Duration> timeout);

}  // namespace sandfleet
