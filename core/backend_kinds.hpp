// The kinds of backend, and what is known of each without a running daemon: the config, the commands and the reports
// have only a backend's name to go by. A new backend adds its row here. A live site describes itself in SiteTraits.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace sandfleet {

// How a sandbox's time is paid for.
enum class Billing : std::uint8_t {
  host_share,  // As a share of the daemon's own machine, which costs the same whether it is used or not.
  node_share,  // As a share of a node in the operator's cluster.
  provider,    // By the second, on a cloud provider's bill. These sandboxes count against the cloud budget.
  storage,     // For the disk that it takes. Only snapshots and volumes are.
};

struct BackendKind {
  std::string_view name;
  Billing billing = Billing::host_share;
  std::string_view fallback_image_of;  // The backend whose image serves when a template names none for this one.
  bool has_own_internet = false;       // Its sandboxes can reach the internet without the daemon's proxy.
  bool has_providers_servers = false;  // The provider's own programs listen on its sandboxes' loopback.
};

inline constexpr auto kBackendKinds = std::to_array<BackendKind>({
    {.name = "local"},
    {.name = "docker"},
    {.name = "kubernetes", .billing = Billing::node_share, .fallback_image_of = "docker"},
    {.name = "e2b", .billing = Billing::provider, .has_own_internet = true, .has_providers_servers = true},
    {.name = "daytona", .billing = Billing::provider, .has_own_internet = true, .has_providers_servers = true},
});

inline constexpr auto kBackendNames = [] {
  std::array<std::string_view, kBackendKinds.size()> names;
  std::ranges::transform(kBackendKinds, names.begin(), &BackendKind::name);
  return names;
}();

// The ledger has each snapshot and each volume as a paused sandbox of these backends, which no template can name.
inline constexpr std::string_view kSnapshotBackend = "snapshot";
inline constexpr std::string_view kVolumeBackend = "volume";

// A name that is not in the table, as a ledger's correction may have, gets the defaults.
[[nodiscard]] constexpr BackendKind kind_of(std::string_view backend) {
  if (backend == kSnapshotBackend || backend == kVolumeBackend) return {.name = backend, .billing = Billing::storage};
  const auto* const found = std::ranges::find(kBackendKinds, backend, &BackendKind::name);
  return found == kBackendKinds.end() ? BackendKind{.name = backend} : *found;
}

[[nodiscard]] constexpr bool is_billed_by_provider(std::string_view backend) {
  return kind_of(backend).billing == Billing::provider;
}

[[nodiscard]] constexpr bool is_billed_as_host_share(std::string_view backend) {
  return kind_of(backend).billing == Billing::host_share;
}

}  // namespace sandfleet
