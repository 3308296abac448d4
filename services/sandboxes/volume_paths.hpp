// The rules on where a volume can be mounted, and on the paths within one. The functions throw Refused.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/template.hpp"
#include "core/volume.hpp"

namespace sandfleet {

// Refuses unless a sandbox of that template can have volumes at those paths.
void check_volume_mounts(const std::vector<VolumeMount>& mounts, const Template& spec);

[[noreturn]] void refuse_volumes_without_root(const Template& spec);

// A client's path in a volume as an absolute one, which has no "..".
[[nodiscard]] std::string path_in_volume(std::string_view path);
// The same for a path to be removed. It refuses the volume's root, which would be emptied yet stay.
[[nodiscard]] std::string removable_in_volume(std::string_view path);

}  // namespace sandfleet
