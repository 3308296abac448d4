#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// Work folders on the host's disk, each on a file system of its own. docs/storage.md describes the format.
// Every call blocks, may come from any thread, and throws std::runtime_error or std::system_error with the cause.
namespace sandfleet {

// One mounted disk. Its sandbox owns it, and it must end before its DiskStore does.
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

  // Makes the disk outlive this object, the process and a power cut. `name` is letters and digits.
  void keep_as(const std::string& name);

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

  // A folder in memory that only this worker sees.
  [[nodiscard]] const std::string& scratch_folder() const;

  [[nodiscard]] bool is_kept(const std::string& name) const;

  // Mounts a kept disk, once its earlier mounts are gone.
  [[nodiscard]] std::unique_ptr<Disk> open(const std::string& name);

  // Deletes a kept disk that is not open. A missing one is no error.
  void remove(const std::string& name);

  // Why the host's disk has no room for a new disk, if it has none. This call is cheap.
  [[nodiscard]] std::optional<std::string> shortage(DiskUse use = DiskUse::new_work) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The names of the kept disks in a store's folder. This needs neither root nor a DiskStore.
[[nodiscard]] std::vector<std::string> kept_disks(const std::string& folder);

}  // namespace sandfleet
