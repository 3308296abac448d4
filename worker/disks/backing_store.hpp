#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "os/unique_fd.hpp"
#include "worker/disks/loop_mount.hpp"

namespace sandfleet {

// The XFS file system that holds every disk's image. It lives in one sparse file, as large as the host's file system.
// The DiskStore owns it, from the first disk until the store ends.
//
// The backing store's free space is all that sandboxes can ever take from the host. An unnamed file in the backing
// store, the ballast, is allocated but never written. So it costs the host nothing, and holds the backing store's free
// space down to what the host can spare.
class BackingStore {
 public:
  // Mounts `image` on `folder`. A missing image is made first.
  BackingStore(std::string image, std::string folder);

  [[nodiscard]] const std::string& folder() const { return mount_.folder(); }

  // Resizes the ballast, so that filling the backing store would leave the host its reserve.
  void fit_to_host() { fit(/*borrows=*/false); }

  // The same, but a full backing store gets a little of the reserve, as long as half of that is left. A disk that ran
  // out of space in the backing store needs it to replay its journal.
  void make_room_to_mount() { fit(/*borrows=*/true); }

  // The bytes that the backing store has given to images and has yet to take from the host.
  [[nodiscard]] std::int64_t unwritten_bytes() const;

  void sync() const { mount_.sync(); }

  // Commits the backing store's log, if blocks have been taken or freed since the last call. Only then does the host
  // get the freed ones. Unlike `sync` this writes no file out, so a checkpoint that is deleted soon never reaches the
  // disk.
  void commit_log();

 private:
  void fit(bool borrows);
  void grow_to_host_size() const;
  void resize_ballast_by(std::int64_t bytes);

  std::string image_;
  LoopMount mount_;
  std::mutex ballast_mutex_;
  UniqueFd ballast_;
  std::int64_t committed_used_bytes_ = 0;
  std::int64_t overhead_bytes_ = 0;  // What XFS counts as used for itself. It is mostly set aside, and never written.
};

// The space that a file takes, which for a sparse file is less than its size.
[[nodiscard]] std::int64_t allocated_bytes(const std::string& path);

}  // namespace sandfleet
