#pragma once

#include <string>

#include "os/unique_fd.hpp"

namespace sandfleet {

inline constexpr int kBlockBytes = 4096;  // Of every loop device, and of the file system on it.

// Opens a file or folder and takes its exclusive lock, which lasts as long as anything holds the descriptor. Waits a
// minute for another holder, and then throws.
[[nodiscard]] UniqueFd open_locked(const std::string& path, int flags);

// A file system mounted on a folder of its own. Its owner's end detaches it and removes the folder. The kernel keeps
// the file system until its last user has gone.
class MountPoint {
 public:
  MountPoint(std::string folder, const std::string& source, const char* type, const char* options);
  MountPoint(const MountPoint&) = delete;
  ~MountPoint();

  [[nodiscard]] const std::string& folder() const { return folder_; }

 private:
  std::string folder_;
};

// An image file mounted through a loop device. The device holds the image's lock, and frees itself when the last clone
// of the mount has gone, even after kill -9. So an image is never mounted twice: the constructor waits for the lock.
class LoopMount {
 public:
  LoopMount(const std::string& image, std::string folder, const char* type, const char* options);

  [[nodiscard]] const std::string& folder() const { return mount_.folder(); }

  // The path of the file that holds one of this ext4 mount's own settings or figures.
  [[nodiscard]] std::string ext4_setting(const char* name) const { return "/sys/fs/ext4/" + device_name_ + '/' + name; }

  void sync() const;
  // For ext4: syncs, and empties the journal, so that a copy of the image has nothing to replay.
  void settle() const;

  // Makes holes in the image where the file system has free blocks. The mount option `discard` does the same for
  // blocks as they are freed, but misses those freed just before an unmount or a crash.
  void trim() const;

  // Has the device follow its image, which has grown.
  void update_size() const;

 private:
  struct Device;
  LoopMount(const Device& device, std::string folder, const char* type, const char* options);

  std::string device_name_;  // Such as "loop7".
  MountPoint mount_;
};

}  // namespace sandfleet
