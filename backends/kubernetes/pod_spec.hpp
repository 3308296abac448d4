#pragma once

#include <nlohmann/json_fwd.hpp>

#include "backends/kubernetes/settings.hpp"
#include "core/template.hpp"

namespace sandfleet {

inline constexpr const char* kPodOwnerLabel = "sandfleet.installation";

// The values that are chosen anew for each pod.
struct PodIdentity {
  std::string name;
  std::int64_t uid = 0;
  std::string secret;  // The daemon proves itself to the guest with this. The spec has only its hash.
  // Combined with the secret to make the channel's key. It is in the spec, and is never sent on the channel.
  std::string key_share;
};

// The manifest of a sandbox's pod, which meets the `restricted` Pod Security Standard.
[[nodiscard]] nlohmann::json pod_spec(const Template& spec, const KubernetesSettings& settings,
                                      const PodIdentity& identity);

}  // namespace sandfleet
