#include "worker/disks/space_guard.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "os/files.hpp"
#include "worker/disks/space.hpp"

namespace sandfleet {

std::int64_t delayed_bytes_of(const LoopMount& disk) {
  return std::stoll(read_file(disk.ext4_setting("delayed_allocation_blocks"))) * kBlockBytes;
}

SpaceGuard::SpaceGuard(BackingStore& backing, std::string host_folder, std::atomic<std::int64_t>& promised_bytes)
    : backing_(backing), host_folder_(std::move(host_folder)), promised_bytes_(promised_bytes) {
  check_room();
  checker_ = std::jthread([this](const std::stop_token& stop) { repeat(stop, &SpaceGuard::check_room); });
  tender_ = std::jthread([this](const std::stop_token& stop) { repeat(stop, &SpaceGuard::tend_backing); });
}

void SpaceGuard::add(const LoopMount& disk, std::string image, std::int64_t cap_bytes) {
  const Space space = space_at(disk.folder());
  Guarded guarded{
      .image = std::move(image), .cap_bytes = cap_bytes, .size_bytes = space.size, .used_bytes = space.used};
  const std::scoped_lock lock(mutex_);
  if (share_bytes_ == 0) share_room();  // Room may have come back since the last check.
  limit(disk, guarded);
  disks_.emplace(&disk, std::move(guarded));
}

void SpaceGuard::set_cap(const LoopMount& disk, std::int64_t cap_bytes) {
  const std::scoped_lock lock(mutex_);
  Guarded& guarded = disks_.at(&disk);
  guarded.cap_bytes = cap_bytes;
  limit(disk, guarded);
}

void SpaceGuard::remove(const LoopMount& disk) {
  const std::scoped_lock lock(mutex_);
  disks_.erase(&disk);
}

void SpaceGuard::lift_limit(const LoopMount& disk, const std::function<void()>& work) {
  const auto set_lifted = [&](bool is_lifted) {
    const std::scoped_lock lock(mutex_);
    Guarded& guarded = disks_.at(&disk);
    guarded.is_lifted = is_lifted;
    limit(disk, guarded);
  };
  set_lifted(true);
  work();  // If this throws, the disk is released unused.
  set_lifted(false);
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
  return share_room();
}

SpaceGuard::Interval SpaceGuard::share_room() {
  constexpr Interval kLongest(1000);
  const auto now = std::chrono::steady_clock::now();
  std::int64_t not_in_images = 0;
  std::int64_t unused_caps = 0;
  std::int64_t growing = 0;
  for (auto& [mount, disk] : disks_) {
    const std::int64_t used = space_at(mount->folder()).used;
    if (used != disk.used_bytes || disk.delayed_bytes > 0) disk.delayed_bytes = delayed_bytes_of(*mount);
    if (used - std::exchange(disk.used_bytes, used) > room_bytes_ / 256) disk.last_fast_growth = now;
    if (now - disk.last_fast_growth < 2 * kLongest) ++growing;
    // The first figure misses fallocate(). The second misses as much as the image still holds of files just deleted.
    not_in_images += std::max(disk.delayed_bytes, used - allocated_bytes(disk.image));
    unused_caps += disk.cap_bytes - used;
  }
  const std::int64_t in_backing = space_at(backing_.folder()).available - not_in_images;
  promised_bytes_ = not_in_images + backing_.unwritten_bytes();
  const Space host = space_at(host_folder_);
  // Programs stop one reserve before the backing store is full. That margin is for metadata, and for writes between
  // checks. The backing store's own figure is the lower one only until the ballast has followed a change on the host.
  const std::int64_t reserve = reserve_of(host);
  const std::int64_t room = std::min(host.available - promised_bytes_ - 2 * reserve, in_backing - reserve / 2);
  room_bytes_ = std::max<std::int64_t>(0, room);
  share_bytes_ = room < unused_caps && growing > 1 ? room_bytes_ / growing : room_bytes_;
  for (auto& [mount, disk] : disks_) limit(*mount, disk);

  if (room >= unused_caps) return kLongest;
  // The next check comes before the fastest writer could use its share, unless checks would then take much of a CPU.
  constexpr std::int64_t kFastestBytesPerMs = 8 << 20;
  const Interval shortest = std::min(Interval(10 + disks_.size() / 10), kLongest);
  return std::clamp(Interval(share_bytes_ / kFastestBytesPerMs), shortest, kLongest);
}

void SpaceGuard::limit(const LoopMount& mount, Guarded& disk) const {
  const std::int64_t most_bytes = std::min(disk.cap_bytes, disk.used_bytes + share_bytes_);
  const std::int64_t blocks =
      disk.is_lifted ? 0 : std::max<std::int64_t>(0, disk.size_bytes - most_bytes) / kBlockBytes;
  if (blocks == disk.held_back_blocks) return;
  write_file(mount.ext4_setting("reserved_clusters"), std::to_string(blocks));
  disk.held_back_blocks = blocks;
}

SpaceGuard::Interval SpaceGuard::tend_backing() {
  backing_.fit_to_host();
  backing_.commit_log();  // Left alone, XFS would do that twice a minute.
  return Interval(250);
}

}  // namespace sandfleet
