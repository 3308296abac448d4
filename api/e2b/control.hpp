// What the routes of E2B's control API share.
#pragma once

#include "api/common/call.hpp"
#include "api/common/fields.hpp"
#include "services/sandboxes/sandbox_record.hpp"

namespace sandfleet::e2b {

// The SDKs choose their features by this version of envd, E2B's program inside a sandbox.
inline constexpr const char* kEnvdVersion = "0.6.4";

// With the caller's token for the sandbox.
[[nodiscard]] nlohmann::ordered_json detail_json(const Call& call, const std::shared_ptr<LongLivedSandbox>& sandbox);

[[nodiscard]] int cpu_count_of(const Limits& limits);

// Takes the fields that a creation and an update share. `internet` is the request's `allow_internet_access`.
[[nodiscard]] SandboxNetwork network_in(Fields& fields, std::optional<bool> internet);
[[nodiscard]] std::set<int> https_ports_in(Fields& fields);
[[nodiscard]] nlohmann::ordered_json network_json(const SandboxOptions& options);

// E2B's names may end with a tag, and one that has none stands for the tag `default`.
[[nodiscard]] std::string without_usual_tag(std::string_view name);

[[nodiscard]] std::vector<Route> build_routes();
[[nodiscard]] std::vector<Route> history_routes();
[[nodiscard]] std::vector<Route> network_routes();
[[nodiscard]] std::vector<Route> snapshot_routes();
[[nodiscard]] std::vector<Route> template_routes();

}  // namespace sandfleet::e2b
