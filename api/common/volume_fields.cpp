#include "api/common/volume_fields.hpp"

namespace sandfleet {

std::vector<VolumeMount> volume_mounts_in(Fields& fields, const std::string& name) {
  std::vector<VolumeMount> mounts;
  for (Fields& each : fields.objects(name)) {
    VolumeMount& mount = mounts.emplace_back(VolumeMount{.name = each.required("name"), .path = each.required("path")});
    if (mount.path.size() > 1 && mount.path.ends_with('/')) mount.path.pop_back();
    each.refuse_the_rest();
  }
  return mounts;
}

nlohmann::ordered_json volume_mounts_json(const std::vector<VolumeMount>& mounts) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const VolumeMount& mount : mounts) list.push_back({{"name", mount.name}, {"path", mount.path}});
  return list;
}

}  // namespace sandfleet
