#pragma once

#include <cstdint>
#include <string>

#include "core/template.hpp"

namespace sandfleet {

// Saved files from which sandboxes can start: a snapshot's, or those of a saved sandbox with a checkpoint. If
// `taken_from.is_for_build` there are no files, and a sandbox starts afresh from that template as it is.
struct SnapshotSource {
  std::string name;
  Template taken_from;              // The template as it was then.
  std::int64_t restored_bytes = 0;  // As in Template.
  bool may_keep_warm = false;

  // The template of such a sandbox. Files and processes fit only the system on which they were made, so that is as it
  // was. Limits, mounts and the network are those of the `present` template.
  [[nodiscard]] Template spec_under(Template present) const {
    if (taken_from.is_for_build) return taken_from;
    present.runtime = taken_from.runtime;
    present.command = taken_from.command;
    present.main_file = taken_from.main_file;
    present.env = taken_from.env;
    present.images = taken_from.images;
    present.root = taken_from.root;
    present.packages = taken_from.packages;
    present.work_folder = taken_from.work_folder;
    present.storage = taken_from.storage;
    present.writable_root = taken_from.writable_root;
    present.user = taken_from.user;
    present.shell = taken_from.shell;
    present.is_built_by_tenant = taken_from.is_built_by_tenant;
    present.layer_bytes = taken_from.layer_bytes;
    present.limits.on_disk_bytes = taken_from.limits.on_disk_bytes;

    present.snapshot = name;
    present.restored_bytes = restored_bytes;
    present.backends = {present.backend};
    present.prepare.clear();
    present.warm_min = 0;
    if (!may_keep_warm) present.warm_max = 0;
    return present;
  }
};

}  // namespace sandfleet
