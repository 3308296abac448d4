#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "worker/disks/backing_store.hpp"
#include "worker/disks/loop_mount.hpp"

namespace sandfleet {

// What programs have added to a disk's files, and is so far only in memory.
[[nodiscard]] std::int64_t delayed_bytes_of(const LoopMount& disk);

// Holds each mounted disk to its cap, and to the room that the host has left, so that a program gets a plain ENOSPC
// from write(). The DiskStore owns the guard, which ends before the backing store.
//
// The guard sets how many blocks each disk's ext4 holds back. Disks that are growing fast share the host's room. Each
// other disk is offered a share too, since any may need it. So several disks that start at once can take too much
// before the next check. The backing store then stops them, less gently.
class SpaceGuard {
 public:
  // `promised_bytes` is kept at what programs have written and the host has yet to give.
  SpaceGuard(BackingStore& backing, std::string host_folder, std::atomic<std::int64_t>& promised_bytes);

  // The disk must be removed before it is unmounted.
  void add(const LoopMount& disk, std::string image, std::int64_t cap_bytes);
  void set_cap(const LoopMount& disk, std::int64_t cap_bytes);
  void remove(const LoopMount& disk);

  // Holds none of the disk's blocks back while `work` runs.
  void lift_limit(const LoopMount& disk, const std::function<void()>& work);

 private:
  struct Guarded {
    std::string image;
    std::int64_t cap_bytes = 0;
    std::int64_t size_bytes = 0;  // Of its file system, which is somewhat more than the cap.
    std::int64_t used_bytes = 0;
    std::int64_t delayed_bytes = 0;
    std::chrono::steady_clock::time_point last_fast_growth{};
    std::int64_t held_back_blocks = -1;
    bool is_lifted = false;
  };
  using Interval = std::chrono::milliseconds;

  // Calls `step` until the guard ends. It returns the time to its next call.
  void repeat(const std::stop_token& stop, Interval (SpaceGuard::*step)());
  Interval check_room();
  Interval share_room();  // Needs the mutex.
  Interval tend_backing();
  void limit(const LoopMount& mount, Guarded& disk) const;

  BackingStore& backing_;
  std::string host_folder_;
  std::atomic<std::int64_t>& promised_bytes_;

  std::mutex mutex_;  // For the three members below.
  std::map<const LoopMount*, Guarded> disks_;
  std::int64_t room_bytes_ = 0;   // What programs may still write, all together.
  std::int64_t share_bytes_ = 0;  // What one disk may grow by until the next check.

  // Tending the backing store waits for the host's disk, so it has a thread of its own.
  std::jthread checker_;
  std::jthread tender_;
};

}  // namespace sandfleet
