#include "images/build_sandbox.hpp"

#include <algorithm>

namespace sandfleet {

Template builder_template(const Template& target, const ImageSettings& settings) {
  const std::vector<Template> built_in = built_in_templates();
  Limits limits = std::ranges::find(built_in, "workspace", &Template::name)->limits;
  limits.timeout = settings.build_timeout;
  limits.memory_bytes = std::max(limits.memory_bytes, target.limits.memory_bytes);
  limits.cpu = std::max(limits.cpu, target.limits.cpu);
  limits.processes = std::max(limits.processes, target.limits.processes);
  limits.open_files = std::max(limits.open_files, target.limits.open_files);
  // A step's files are there three times at the end: in the container, in its layer, and in the exported image.
  limits.on_disk_bytes = 3 * settings.most_bytes + 64 * kMiB;
  limits.files = static_cast<int>(2 * settings.most_files + 10'000);
  return {.name = target.name,
          .command = {"sh", "main.sh"},
          .main_file = "main.sh",
          .work_folder = "/root",
          .storage = Storage::disk,
          .writable_root = WritableRoot::yes,
          .user = "root",
          .is_builder = true,
          .network = target.network,
          .needs = {"buildah"},
          .limits = limits,
          .warm_min = 0};
}

}  // namespace sandfleet
