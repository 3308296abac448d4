#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// Work folders on the host's disk, each on a file system of its own. docs/storage.md describes the format.
// Every call blocks, may come from any thread, and throws std::runtime_error or std::system_error with the cause.
namespace sandfleet {

class KnownBlocks;

// One disk, with its checkpoint if it has one. Its sandbox owns it, and it must end before its DiskStore does.
class Disk {
 public:
  struct State;
  explicit Disk(std::unique_ptr<State> state);

  // Unmounts the disk, and deletes it unless it is kept. Clones of the mount may be released later.
  ~Disk();

  // The work folder, which belongs to uid and gid 1000. The path is relative if the store's folder is.
  [[nodiscard]] const std::string& path() const;

  // The folder that holds the work folder, or the layer of a writable root. Only root may write there.
  [[nodiscard]] const std::string& top() const;

  // Runs `work` with the little room that a disk has beyond its cap, also on a host that is too full for programs'
  // writes. No program may be using the disk.
  void use_spare_room(const std::function<void()>& work) const;

  // A disk is mounted, unless it is a new `copy` or has been told to unmount. Clones of the mount may be released
  // later.
  void mount();
  void unmount();
  // Holds the disk to less than it was made for, or again to that. Its copies are not held.
  void set_cap(std::optional<std::int64_t> bytes);
  void sync() const;
  // Syncs if much is waiting to be written, so that the next `sync` is quick.
  void write_out() const;

  // Makes a disk with the same files, which shares their blocks until one of the two writes them. Nothing may write to
  // this disk meanwhile. The copy has no checkpoint.
  [[nodiscard]] std::unique_ptr<Disk> copy() const;

  // Makes the disk outlive this object, the process and a power cut. `name` is letters and digits. Another disk of that
  // name, which must not be open, is replaced in one step if `replaces` allows that.
  void keep_as(const std::string& name, bool replaces = false);
  // The same for a disk that need not survive a power cut.
  void keep_briefly_as(const std::string& name);

  // A *checkpoint* is a folder with the processes that were running on the disk. It is good only until the disk
  // changes. `write` fills the folder that it is given, which becomes the checkpoint unless that throws. A new copy's
  // is synced by `keep_as`, and any other at once.
  void add_checkpoint(const std::function<void(const std::string& folder)>& write);
  // Completes when no power cut could bring the checkpoint back.
  void drop_checkpoint();
  [[nodiscard]] std::string checkpoint_folder() const;  // It need not exist.

 private:
  std::unique_ptr<State> state_;
};

// A saved sandbox is restored to a new one, whose own empty disk is only a placeholder. That must be possible on a host
// that is too full for new work, so that files can still be fetched and deleted.
enum class DiskUse : std::uint8_t { new_work, placeholder };

// The disks in one folder. A worker has one store for its whole life. It needs root and a private mount namespace.
class DiskStore {
 public:
  // Throws the cause if this host cannot have disks. Deletes the disks that were not kept.
  explicit DiskStore(std::string folder);
  ~DiskStore();

  // Makes an empty disk that holds about `bytes` bytes and `files` files.
  [[nodiscard]] std::unique_ptr<Disk> create(std::int64_t bytes, int files);

  // Makes a disk, which is not mounted, of the image file that `write` creates at the path that it is given.
  [[nodiscard]] std::unique_ptr<Disk> import(const std::function<void(const std::string& image)>& write);

  // A folder in memory that only this worker sees.
  [[nodiscard]] const std::string& scratch_folder() const;

  [[nodiscard]] bool is_kept(const std::string& name) const;

  // Mounts a kept disk, once its earlier mounts are gone, and drops its checkpoint.
  [[nodiscard]] std::unique_ptr<Disk> open(const std::string& name);

  // As Disk::copy, for a kept disk. If that is mounted, it must have been synced, and not be written meanwhile.
  [[nodiscard]] std::unique_ptr<Disk> copy(const std::string& name);
  // Empty if the kept disk has no checkpoint.
  [[nodiscard]] std::string checkpoint_of(const std::string& name) const;

  // The bytes of a kept disk and its checkpoint that are not in `known` yet, to which they are added. 0 if it is
  // missing.
  [[nodiscard]] std::int64_t measure(const std::string& name, KnownBlocks& known) const;

  // Deletes a kept disk that is not open. A missing one is no error.
  void remove(const std::string& name);

  // Why the host's disk has no room for a new disk and `more_bytes`, if it has none. This call is cheap.
  [[nodiscard]] std::optional<std::string> shortage(DiskUse use = DiskUse::new_work, std::int64_t more_bytes = 0) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The names of the kept disks in a store's folder. This needs neither root nor a DiskStore.
[[nodiscard]] std::vector<std::string> kept_disks(const std::string& folder);

// Where a kept disk is while a DiskStore, perhaps of another process, has the store open.
struct KeptDiskPaths {
  std::string image;
  std::string checkpoint;  // These two need not exist.
  std::string mount;
};
[[nodiscard]] std::map<std::string, KeptDiskPaths> paths_of_kept_disks(const std::string& folder);

}  // namespace sandfleet
