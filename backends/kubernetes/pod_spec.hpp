#pragma once

#include <nlohmann/json_fwd.hpp>

#include "backends/kubernetes/settings.hpp"
#include "core/template.hpp"

namespace sandfleet {

inline constexpr const char* kPodOwnerLabel = "sandfleet.installation";

struct PodIdentity {
  std::string name;
  std::int64_t uid = 0;
  std::string secret;     // By which the guest knows the daemon. The spec has only its hash.
  std::string key_share;  // With the secret, it makes the channel's key. It is in the spec, and is never sent.
};

// It meets the `restricted` Pod Security Standard.
[[nodiscard]] nlohmann::json pod_spec(const Template& spec, const KubernetesSettings& settings,
                                      const PodIdentity& identity);

}  // namespace sandfleet
