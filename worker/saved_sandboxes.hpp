#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/snapshot.hpp"
#include "worker/disks/disk_store.hpp"

namespace sandfleet {

// The files of kept sandboxes and of snapshots, by name, in the worker's current directory: a disk in `disks/`, or for
// a work folder in memory an archive in `archives/`. The worker owns this object. Its calls block, and may come from
// any thread.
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
  // A snapshot of a sandbox without a writable root has a second archive, of its /tmp.
  [[nodiscard]] static std::string tmp_archive_of(const std::string& name);
  // An archive beside a disk is older: a crash came between the move to the disk and the archive's removal.
  [[nodiscard]] bool is_in_archive(const std::string& name) const;

  // These two throw the cause if the disk of that name cannot be used here, or the files are with the other kind of
  // worker. The copy is not mounted.
  [[nodiscard]] std::unique_ptr<Disk> open_disk(const std::string& name) { return disks_for(name).open(name); }
  [[nodiscard]] std::unique_ptr<Disk> copy_disk(const std::string& name) { return disks_for(name).copy(name); }

  // Takes a snapshot of files that no sandbox is running on, with their checkpoint.
  [[nodiscard]] KeptMemory snapshot(const std::string& name, const SnapshotOrder& order);
  // Keeps a new copy of a disk as a snapshot.
  static void keep_snapshot(Disk& copy, const SnapshotOrder& order);

  // The bytes that each of those names takes beyond the ones before it.
  [[nodiscard]] std::vector<std::int64_t> measure(const std::vector<std::string>& names) const;

  // These two include what the other kind of worker has saved, which must not count as lost.
  [[nodiscard]] std::set<std::string> names() const;
  [[nodiscard]] bool has(const std::string& name) const;

  // Whether this worker can restore the files. Unlike names(), it lists no folder.
  [[nodiscard]] bool has_own(const std::string& name) const;

  void discard(const std::string& name);

 private:
  [[nodiscard]] DiskStore& disks_for(const std::string& name);

  std::string other_folder_;
  std::optional<DiskStore> disks_;
  std::string why_no_disks_;
};

}  // namespace sandfleet
