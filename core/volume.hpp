#pragma once

#include <string>

namespace sandfleet {

// One volume in one sandbox. A *volume* is a tenant's folder that outlives sandboxes, and that many can share.
struct VolumeMount {
  std::string id;    // Also the name of the volume's disk. Empty until the client's request has been checked.
  std::string name;  // In a request, the volume's id may stand here.
  std::string path;  // In the sandbox.
};

// `Fields` is a FieldWriter or a FieldReader.
template <typename Fields, typename Mounts>
void visit_volume_mounts(const Fields& field, Mounts& mounts) {
  field.each("volumes", mounts, [](const Fields& of_mount, auto& mount) {
    of_mount("id", mount.id);
    of_mount("name", mount.name);
    of_mount("path", mount.path);
  });
}

}  // namespace sandfleet
