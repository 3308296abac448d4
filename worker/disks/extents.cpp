#include "worker/disks/extents.hpp"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <filesystem>
#include <span>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {

std::vector<Extent> extents_of(int file) {
  constexpr std::uint32_t kAtOnce = 512;
  std::vector<std::uint64_t> buffer((sizeof(fiemap) + (kAtOnce * sizeof(fiemap_extent))) / sizeof(std::uint64_t));
  auto* request = reinterpret_cast<fiemap*>(buffer.data());
  std::vector<Extent> extents;
  do {
    request->fm_start = extents.empty() ? 0 : extents.back().offset + extents.back().bytes;
    request->fm_length = FIEMAP_MAX_OFFSET;
    request->fm_flags = FIEMAP_FLAG_SYNC;
    request->fm_extent_count = kAtOnce;
    checked(::ioctl(file, FS_IOC_FIEMAP, request), "listing a file's extents");
    for (const fiemap_extent& each : std::span(&request->fm_extents[0], request->fm_mapped_extents)) {
      extents.push_back({static_cast<std::int64_t>(each.fe_logical), static_cast<std::int64_t>(each.fe_physical),
                         static_cast<std::int64_t>(each.fe_length)});
    }
  } while (request->fm_mapped_extents == kAtOnce);
  return extents;
}

std::vector<KnownBlocks::Piece> KnownBlocks::add(int file, const Extent& extent) {
  std::vector<Piece> pieces;
  const std::int64_t end = extent.position + extent.bytes;
  for (std::int64_t position = extent.position; position < end; position += pieces.back().bytes) {
    const std::int64_t offset = extent.offset + (position - extent.position);
    const auto next = by_position_.upper_bound(position);
    if (next != by_position_.begin()) {
      const auto& [start, known] = *std::prev(next);
      if (const std::int64_t known_end = start + known.bytes; position < known_end) {
        pieces.push_back(
            {offset, std::min(end, known_end) - position, known.first_file, known.first_offset + (position - start)});
        continue;
      }
    }
    const std::int64_t new_end = next == by_position_.end() ? end : std::min(end, next->first);
    pieces.push_back({offset, new_end - position, file, offset});
    by_position_.emplace_hint(next, position, pieces.back());
    bytes_ += pieces.back().bytes;
  }
  return pieces;
}

std::int64_t KnownBlocks::add_path(const std::string& path) {
  const std::int64_t before = bytes_;
  const auto add_file = [this](const std::string& file) {
    for (const Extent& extent : extents_of(open_file(file, O_RDONLY).get())) add(/*file=*/0, extent);
  };
  if (std::filesystem::is_regular_file(path)) add_file(path);
  std::error_code is_no_folder;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path, is_no_folder)) {
    if (!entry.is_symlink() && entry.is_regular_file()) add_file(entry.path());
  }
  return bytes_ - before;
}

}  // namespace sandfleet
