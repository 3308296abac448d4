#include "worker/disks/disk_export.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include <filesystem>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// `bytes` of 0 stands for the whole of `from`.
void share_blocks(int from, std::int64_t from_offset, int to, std::int64_t to_offset, std::int64_t bytes) {
  file_clone_range range{from, static_cast<__u64>(from_offset), static_cast<__u64>(bytes),
                         static_cast<__u64>(to_offset)};
  checked(::ioctl(to, FICLONERANGE, &range), "sharing a disk's blocks");
}

void copy_blocks(int from, int to, off_t offset, std::int64_t bytes) {
  checked(::lseek(to, offset, SEEK_SET), "lseek");
  for (const off_t end = offset + bytes; offset < end;) {
    if (checked(::sendfile(to, from, &offset, end - offset), "copying a disk") == 0) return;
  }
}

}  // namespace

// A rollback gives a name another image, and deletes the old one.
bool DiskExport::copy(const std::string& name) {
  if (kept_.contains(name) && try_copy(name, kept_.at(name))) return true;
  kept_ = paths_of_kept_disks(source_);
  return kept_.contains(name) && try_copy(name, kept_.at(name));
}

bool DiskExport::try_copy(const std::string& name, const KeptDiskPaths& paths) {
  // A checkpoint fits the image only if it is there both before and after the image is cloned. Its files stay as they
  // are until they are deleted.
  const UniqueFd checkpoint(::open(paths.checkpoint.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const UniqueFd image(::open(paths.image.c_str(), O_RDONLY | O_CLOEXEC));
  if (!image && errno == ENOENT && fs::exists(fs::path(paths.image).parent_path())) return false;
  checked(image.get(), paths.image);
  const UniqueFd clone = hold_clone_of(paths, image.get());
  const auto has_checkpoint = [&] {
    std::error_code is_gone;
    return checkpoint && fs::equivalent(path_of_descriptor(checkpoint.get()), paths.checkpoint, is_gone);
  };

  const std::unique_ptr<Disk> disk = target_.import([&](const std::string& path) { write_image(clone.get(), path); });
  const auto copy_checkpoint = [&](const std::string& folder) {
    fs::copy(paths.checkpoint, folder, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  };
  try {
    if (has_checkpoint()) disk->add_checkpoint(copy_checkpoint);
  } catch (const fs::filesystem_error&) {
    if (has_checkpoint()) throw;
  }
  if (!has_checkpoint()) disk->drop_checkpoint();
  disk->keep_as(name);
  return true;
}

UniqueFd DiskExport::hold_clone_of(const KeptDiskPaths& paths, int image) {
  constexpr std::int64_t kAlignment = 1 << 20;
  if (const UniqueFd mount(::open(paths.mount.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); mount)
    checked(::syncfs(mount.get()), "syncing a mounted disk");
  const std::string backing = fs::path(paths.image).parent_path();
  if (!held_blocks_) held_blocks_ = open_file(backing, O_TMPFILE | O_RDWR, 0600);
  UniqueFd clone = open_file(backing, O_TMPFILE | O_RDWR, 0600);
  share_blocks(image, 0, clone.get(), 0, 0);
  share_blocks(clone.get(), 0, held_blocks_.get(), held_bytes_, 0);
  held_bytes_ += ((::lseek(clone.get(), 0, SEEK_END) / kAlignment) + 1) * kAlignment;
  return clone;
}

void DiskExport::write_image(int clone, const std::string& path) {
  const UniqueFd image = open_file(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  checked(::ftruncate(image.get(), ::lseek(clone, 0, SEEK_END)), path);
  const int number = static_cast<int>(images_.size());
  images_.push_back(path);
  for (const Extent& extent : extents_of(clone)) {
    for (const KnownBlocks::Piece& piece : known_.add(number, extent)) {
      if (piece.first_file == number) {
        copy_blocks(clone, image.get(), piece.offset, piece.bytes);
      } else {
        const UniqueFd first = open_file(images_.at(piece.first_file), O_RDONLY);
        share_blocks(first.get(), piece.first_offset, image.get(), piece.offset, piece.bytes);
      }
    }
  }
}

}  // namespace sandfleet
