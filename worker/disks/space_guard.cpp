#include "worker/disks/space_guard.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <condition_variable>

#include "os/files.hpp"
#include "worker/disks/space.hpp"

namespace sandfleet {

SpaceGuard::SpaceGuard(Volume& volume, std::string host_folder, std::atomic<std::int64_t>& promised_bytes)
    : volume_(volume), host_folder_(std::move(host_folder)), promised_bytes_(promised_bytes) {
  check_room();
  checker_ = std::jthread([this](const std::stop_token& stop) { repeat(stop, &SpaceGuard::check_room); });
  giver_ = std::jthread([this](const std::stop_token& stop) { repeat(stop, &SpaceGuard::give_back_freed_space); });
}

void SpaceGuard::add(const LoopMount& disk, std::string image, std::int64_t cap_bytes) {
  const Space space = space_at(disk.folder());
  Guarded guarded{
      .image = std::move(image), .cap_bytes = cap_bytes, .size_bytes = space.size, .used_bytes = space.used};
  const std::scoped_lock lock(mutex_);
  limit(disk, guarded);
  disks_.emplace(&disk, std::move(guarded));
}

void SpaceGuard::remove(const LoopMount& disk) {
  const std::scoped_lock lock(mutex_);
  disks_.erase(&disk);
}

void SpaceGuard::repeat(const std::stop_token& stop, Interval (SpaceGuard::*step)()) {
  std::mutex own_mutex;
  std::unique_lock lock(own_mutex);
  std::condition_variable_any stopped;
  std::string last_failure;
  while (!stop.stop_requested()) {
    Interval interval(1000);
    try {
      interval = (this->*step)();
    } catch (const std::runtime_error& error) {
      if (last_failure != error.what()) spdlog::error("could not keep account of the disks' space: {}", error.what());
      last_failure = error.what();
    }
    stopped.wait_for(lock, stop, interval, [] { return false; });
  }
}

SpaceGuard::Interval SpaceGuard::check_room() {
  const std::scoped_lock lock(mutex_);
  // ext4 counts a block as used from write() or fallocate() on, long before the block reaches the image.
  std::int64_t promised = 0;
  std::int64_t unused_caps = 0;
  for (auto& [mount, disk] : disks_) {
    disk.used_bytes = space_at(mount->folder()).used;
    promised += std::max<std::int64_t>(0, disk.used_bytes - allocated_bytes(disk.image));
    unused_caps += disk.cap_bytes - disk.used_bytes;
  }
  promised += volume_.fit_to_host();
  promised_bytes_ = promised;
  // The second reserve is a margin before the volume is full, for metadata and for writes between two checks.
  const Space host = space_at(host_folder_);
  room_bytes_ = std::max<std::int64_t>(0, host.available - promised - 2 * reserve_of(host));
  for (auto& [mount, disk] : disks_) limit(*mount, disk);

  constexpr Interval kLongest(1000);
  if (room_bytes_ >= unused_caps) return kLongest;
  if (room_bytes_ == 0) return kLongest / 10;  // No disk can grow, but room may come back.
  constexpr std::int64_t kFastestBytesPerMs = 8 << 20;
  const Interval shortest =
      std::min(Interval(10 + disks_.size() / 10), kLongest);  // Bounds the checks' share of a CPU.
  return std::clamp(Interval(room_bytes_ / kFastestBytesPerMs), shortest, kLongest);
}

void SpaceGuard::limit(const LoopMount& mount, Guarded& disk) const {
  const std::int64_t most_bytes = std::min(disk.cap_bytes, disk.used_bytes + room_bytes_);
  const std::int64_t blocks = std::max<std::int64_t>(0, disk.size_bytes - most_bytes) / kBlockBytes;
  if (blocks == disk.held_back_blocks) return;
  write_file("/sys/fs/ext4/" + mount.device_name() + "/reserved_clusters", std::to_string(blocks));
  disk.held_back_blocks = blocks;
}

// Left alone, XFS would commit its log only twice a minute. Syncing an idle volume writes nothing.
SpaceGuard::Interval SpaceGuard::give_back_freed_space() {
  volume_.sync();
  return Interval(500);
}

}  // namespace sandfleet
