#include "worker/disks/backing_store.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/disks/extents.hpp"
#include "worker/disks/mkfs.hpp"
#include "worker/disks/space.hpp"

namespace sandfleet {
namespace {

// XFS_IOC_FSGROWFSDATA and its argument, whose header only xfsprogs' development package has. The program xfs_growfs
// will not do, since it resolves the backing store's absolute path.
struct XfsGrowth {
  std::uint64_t blocks;
  std::uint32_t most_inodes_percent;
};
constexpr unsigned long kGrowXfs = _IOW('X', 110, XfsGrowth);

// In whole GiB. The limit is below that of one file on ext4.
std::int64_t backing_size_for(const Space& host) { return std::min<std::int64_t>((host.size >> 30) + 1, 16'000) << 30; }

std::string made_if_missing(const std::string& image) {
  if (std::filesystem::exists(image)) return image;
  const std::string folder = std::filesystem::path(image).parent_path();
  make_backing_image(image, backing_size_for(space_at(folder)));
  return image;
}

struct stat status_of(int file) {
  struct stat status{};
  checked(::fstat(file, &status), "the backing store's ballast");
  return status;
}

}  // namespace

std::int64_t allocated_bytes(const std::string& path) {
  struct stat status{};
  checked(::stat(path.c_str(), &status), path);
  return status.st_blocks * S_BLKSIZE;
}

// With `nouuid`, a copy of a data folder can be used beside the original.
BackingStore::BackingStore(std::string image, std::string folder)
    : image_(std::move(image)), mount_(made_if_missing(image_), std::move(folder), "xfs", "discard,nouuid") {
  grow_to_host_size();
  mount_.trim();
  overhead_bytes_ = space_at(mount_.folder()).used - KnownBlocks().add_path(mount_.folder());
  ballast_ = open_file(mount_.folder(), O_TMPFILE | O_RDWR, 0600);
  fit_to_host();
}

// The host's file system may have grown, or the data folder may have moved to a larger one.
void BackingStore::grow_to_host_size() const {
  const std::int64_t size = backing_size_for(space_at(image_));
  constexpr std::int64_t kUncountedBytes = 512 << 20;  // XFS reports its size without its log and any odd end.
  if (space_at(folder()).size + kUncountedBytes >= size) return;
  if (std::cmp_less(std::filesystem::file_size(image_), size)) std::filesystem::resize_file(image_, size);
  mount_.update_size();
  const XfsGrowth growth{.blocks = static_cast<std::uint64_t>(size / kBlockBytes), .most_inodes_percent = 5};
  checked(::ioctl(open_file(folder(), O_RDONLY).get(), kGrowXfs, &growth), "growing " + image_);
}

std::int64_t BackingStore::unwritten_bytes() const {
  // The ballast may be changing. Taking the larger of two sizes keeps that change from counting as a write.
  const auto ballast_blocks = status_of(ballast_.get()).st_blocks;
  const std::int64_t used = space_at(folder()).used;
  const std::int64_t ballast_bytes = std::max(ballast_blocks, status_of(ballast_.get()).st_blocks) * S_BLKSIZE;
  const std::int64_t given = used - ballast_bytes - overhead_bytes_ + kBackingLogBytes;
  return std::max<std::int64_t>(0, given - allocated_bytes(image_));
}

// Syncing a changed file commits all that the log has before that change.
void BackingStore::commit_log() {
  const std::int64_t used = space_at(folder()).used;
  if (std::exchange(committed_used_bytes_, used) == used) return;
  checked(::futimens(ballast_.get(), nullptr), "touching the ballast");
  checked(::fsync(ballast_.get()), "committing the backing store's log");
}

void BackingStore::fit(bool borrows) {
  const std::scoped_lock lock(ballast_mutex_);
  // A write moves through these figures in this order. So one that lands meanwhile is counted twice, and never missed.
  const std::int64_t free = space_at(folder()).available;
  const std::int64_t unwritten = unwritten_bytes();
  const Space host = space_at(image_);

  const std::int64_t reserve = reserve_of(host);
  const std::int64_t allowed = host.available - unwritten - reserve;
  // If other programs have eaten into the reserve, the backing store keeps a little of what it had. Disks need it for
  // their journals, even to delete files.
  const std::int64_t least = std::min(borrows ? std::max(free, allowed + reserve / 2) : free, reserve / 4);
  const std::int64_t slack = reserve / 16;  // Without it, each small write on the host would resize the ballast.
  const std::int64_t aim = std::max(allowed - slack, least);
  if (free > std::max(allowed, least) || free < aim - slack) resize_ballast_by(free - aim);
}

void BackingStore::resize_ballast_by(std::int64_t bytes) {
  const std::int64_t size = status_of(ballast_.get()).st_size;
  if (bytes < 0) {
    if (size > 0)
      checked(::ftruncate(ballast_.get(), std::max<std::int64_t>(0, size + bytes)), "shrinking the ballast");
  } else if (::fallocate(ballast_.get(), 0, size, bytes) < 0 && errno != ENOSPC) {  // ENOSPC: no free space is left.
    checked(-1, "growing the ballast");
  }
}

}  // namespace sandfleet
