#pragma once

#include <optional>
#include <set>
#include <string>

#include "worker/disks/disk_store.hpp"

namespace sandfleet {

// The files of kept sandboxes, by name, in the worker's current directory: a disk in `disks/`, or for a work folder in
// memory an archive in `archives/`. The worker owns this object. Its calls block, and may come from any thread.
class SavedSandboxes {
 public:
  // `other_folder` is WorkerFolder::other_subfolder.
  explicit SavedSandboxes(std::string other_folder);

  // Null if the worker cannot have disks.
  [[nodiscard]] DiskStore* disks() { return disks_ ? &*disks_ : nullptr; }
  [[nodiscard]] const std::string& why_no_disks() const { return why_no_disks_; }

  // Throws unless `name` is letters and digits.
  [[nodiscard]] static std::string archive_of(const std::string& name);
  [[nodiscard]] static bool has_archive(const std::string& name);
  // Throws the cause if the disk of that name cannot be used here, or the files are with the other kind of worker.
  [[nodiscard]] std::unique_ptr<Disk> open_disk(const std::string& name);

  // These two include what the other kind of worker has saved, which must not count as lost.
  [[nodiscard]] std::set<std::string> names() const;
  [[nodiscard]] bool has(const std::string& name) const;

  void discard(const std::string& name);

 private:
  // Whether this worker can restore the files. Unlike names(), it lists no folder.
  [[nodiscard]] bool has_own(const std::string& name) const;

  std::string other_folder_;
  std::optional<DiskStore> disks_;
  std::string why_no_disks_;
};

}  // namespace sandfleet
