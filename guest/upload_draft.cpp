#include "guest/upload_draft.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <system_error>
#include <tuple>

#include "guest/file_system.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// Returns the parent folder, with a final slash. `path` is absolute, and may end with a slash itself.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/', path.size() - 2) + 1); }

UniqueFd open_unnamed_file(const std::string& folder) {
  UniqueFd file(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (file) return file;
  // gVisor has no O_TMPFILE, nor has overlayfs before Linux 6.10. If the open failed for another reason, mkostemp fails
  // too and reports it.
  std::string name = folder + std::string(kDraftPrefix) + "XXXXXX";
  file.reset(checked(::mkostemp(name.data(), O_CLOEXEC), folder));
  checked(::unlink(name.c_str()), name);
  return file;
}

}  // namespace

UploadDraft::UploadDraft(std::string path) : path_(std::move(path)), folder_(folder_of(path_)) {
  // Follow links, so that the draft takes its space on the file system that will hold the file.
  if (std::array<char, PATH_MAX> real{}; ::realpath(path_.c_str(), real.data()) != nullptr) {
    struct stat status{};
    std::ignore = open_regular_file(path_, O_WRONLY, status);
    folder_ = folder_of(real.data());
  }
  while (folder_.size() > 1 && ::access(folder_.c_str(), F_OK) < 0 && errno == ENOENT) folder_ = folder_of(folder_);
  draft_ = open_unnamed_file(folder_);
}

void UploadDraft::append(std::string_view bytes) { write_all(draft_.get(), bytes, path_); }

UniqueFd UploadDraft::open_target() const try {
  make_parent_folders(path_);
  struct stat status{};
  return open_regular_file(path_, O_WRONLY | O_CREAT, status);
} catch (const std::system_error&) {
  for (std::string made = folder_of(path_); made.size() > folder_.size(); made = folder_of(made)) ::rmdir(made.c_str());
  throw;
}

// The draft is copied, because a rename would break the file's hard links, its mode and any watch on it. The copy runs
// from the end to the start and frees each copied part of the draft, so it needs no extra space.
void UploadDraft::commit() {
  constexpr off_t kStepBytes = 1 << 16;
  const UniqueFd file = open_target();
  checked(::ftruncate(file.get(), 0), path_);
  std::string step(kStepBytes, '\0');
  for (off_t end = checked(::lseek(draft_.get(), 0, SEEK_END), path_); end > 0;) {
    const off_t start = (end - 1) / kStepBytes * kStepBytes;
    const ssize_t size = checked(::pread(draft_.get(), step.data(), kStepBytes, start), path_);
    // Prefer punching a hole, because a watch on the folder would report a truncation even of an unnamed file.
    if (::fallocate(draft_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, kStepBytes) < 0)
      checked(::ftruncate(draft_.get(), start), path_);
    checked(::lseek(file.get(), start, SEEK_SET), path_);
    write_all(file.get(), std::string_view(step).substr(0, size), path_);
    end = start;
  }
}

}  // namespace sandfleet
