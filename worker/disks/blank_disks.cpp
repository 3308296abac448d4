#include "worker/disks/blank_disks.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "core/at_exit.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"
#include "worker/disks/mkfs.hpp"

namespace sandfleet {
namespace {

constexpr uid_t kWorkFolderOwner = 1000;
constexpr std::size_t kMostSizesKept = 16;

void write_skeleton(const std::string& skeleton, std::int64_t cap_bytes) {
  const std::string work = skeleton + "/work";
  std::filesystem::create_directories(work);
  for (const std::string& folder : {skeleton, work}) checked(::chmod(folder.c_str(), 0755), folder);
  checked(::chown(work.c_str(), kWorkFolderOwner, kWorkFolderOwner), work);
  write_file(skeleton + "/cap", std::to_string(cap_bytes), 0600);
}

}  // namespace

UniqueFd BlankDisks::write(const std::string& image, std::int64_t bytes, int files) {
  const std::shared_ptr<const Blank> blank = blank_for(bytes, files);
  UniqueFd file = open_file(image, O_WRONLY | O_CREAT | O_EXCL, 0600);
  checked(::ftruncate(file.get(), blank->size), image);
  for (const auto& [offset, content] : blank->extents) {
    checked(::lseek(file.get(), offset, SEEK_SET), image);
    write_all(file.get(), content, image);
  }
  return file;
}

std::shared_ptr<const BlankDisks::Blank> BlankDisks::blank_for(std::int64_t bytes, int files) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = blanks_.find({bytes, files}); found != blanks_.end()) return found->second;
  auto blank = std::make_shared<const Blank>(make(bytes, files));
  if (blanks_.size() == kMostSizesKept) blanks_.clear();
  return blanks_[{bytes, files}] = std::move(blank);
}

BlankDisks::Blank BlankDisks::make(std::int64_t bytes, int files) const {
  const std::string folder = fmt::format("{}/{}.blank", scratch_, random_hex(16));
  const AtExit remove_folder([&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  });
  const std::string image = folder + "/image";
  write_skeleton(folder + "/skeleton", bytes);
  make_disk_image(image, bytes, files, folder + "/skeleton");

  const UniqueFd file = open_file(image, O_RDONLY);
  Blank blank{.size = checked(::lseek(file.get(), 0, SEEK_END), image)};
  for (off_t start = 0, end = 0; (start = ::lseek(file.get(), end, SEEK_DATA)) >= 0;) {
    end = checked(::lseek(file.get(), start, SEEK_HOLE), image);
    std::string& content = blank.extents[start];
    content.resize(end - start);
    if (checked(::pread(file.get(), content.data(), content.size(), start), image) != end - start)
      throw std::runtime_error(image + " was read only in part");
  }
  if (errno != ENXIO) checked(-1, image);  // ENXIO: no data follows.
  return blank;
}

}  // namespace sandfleet
