// A sandbox's volumes in requests and replies. Both APIs have them as a list of {"name", "path"}.
#pragma once

#include <vector>

#include "api/common/fields.hpp"
#include "core/volume.hpp"

namespace sandfleet {

[[nodiscard]] std::vector<VolumeMount> volume_mounts_in(Fields& fields, const std::string& name);
[[nodiscard]] nlohmann::ordered_json volume_mounts_json(const std::vector<VolumeMount>& mounts);

}  // namespace sandfleet
