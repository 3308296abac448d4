#include "guest/upload_draft.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <tuple>

#include "core/files.hpp"
#include "guest/file_system.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// Returns the parent folder, with a final slash. `path` is absolute, and may end with a slash itself.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/', path.size() - 2) + 1); }

int descriptors_folder = AT_FDCWD;

bool link_open_file(int file, const std::string& path) {
  const std::string link = descriptors_folder == AT_FDCWD ? path_of_descriptor(file) : std::to_string(file);
  return ::linkat(descriptors_folder, link.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

// Whether the file has extended attributes that a new file would lack. A security module labels a new file by itself,
// and an upload replaces the metadata.
bool has_attributes(int file) {
  std::array<char, 256> names{};
  const ssize_t size = ::flistxattr(file, names.data(), names.size());
  if (size < 0) return errno == ERANGE;
  for (const char* name = names.data(); name < names.data() + size; name += std::string_view(name).size() + 1) {
    if (!std::string_view(name).starts_with("security.") && !std::string_view(name).starts_with(kMetadataPrefix))
      return true;
  }
  return false;
}

}  // namespace

void link_drafts_through(int own_descriptors) { descriptors_folder = own_descriptors; }

UploadDraft::UploadDraft(std::string path, FileRights rights, bool replaces)
    : path_(std::move(path)), rights_(rights), replaces_(replaces), folder_(folder_of(path_)) {
  if (struct stat status{}; !replaces_ && ::lstat(path_.c_str(), &status) == 0)
    throw std::system_error(EEXIST, std::generic_category(), path_);
  // Follow links, so that the draft takes its space on the file system that will hold the file.
  if (std::array<char, PATH_MAX> real{}; ::realpath(path_.c_str(), real.data()) != nullptr) {
    struct stat status{};
    std::ignore = open_regular_file(path_, O_WRONLY, status);
    folder_ = folder_of(real.data());
  }
  while (folder_.size() > 1 && ::faccessat(AT_FDCWD, folder_.c_str(), F_OK, AT_EACCESS) < 0 && errno == ENOENT)
    folder_ = folder_of(folder_);
  draft_.reset(::open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0644));
  if (draft_) return;
  // gVisor has no O_TMPFILE, nor has overlayfs before Linux 6.10. If the open failed for another reason, mkostemp fails
  // too and reports it.
  std::string name = folder_ + std::string(kDraftPrefix) + "XXXXXX";
  draft_.reset(checked(::mkostemp(name.data(), O_CLOEXEC), folder_));
  draft_name_ = std::move(name);
  ::chmod(draft_name_.c_str(), 0644);
}

UploadDraft::~UploadDraft() { drop_name(); }

// This may run with more rights than the upload had, so it first checks that the name is still the draft's.
void UploadDraft::drop_name() {
  struct stat named{};
  struct stat draft{};
  if (!draft_name_.empty() && ::lstat(draft_name_.c_str(), &named) == 0 && ::fstat(draft_.get(), &draft) == 0 &&
      named.st_ino == draft.st_ino)
    ::unlink(draft_name_.c_str());
  draft_name_.clear();
}

void UploadDraft::append(std::string_view bytes) { write_all(draft_.get(), bytes, path_); }

void UploadDraft::commit() try {
  make_parent_folders(path_);
  // A new file must not be readable for a moment by those whom its mode shuts out.
  if (rights_.mode) checked(::fchmod(draft_.get(), *rights_.mode & ACCESSPERMS), path_);
  if (!take_name()) copy_to_file();
  set_rights(path_, rights_);
  drop_name();
} catch (const std::system_error&) {
  for (std::string made = folder_of(path_); made.size() > folder_.size(); made = folder_of(made)) ::rmdir(made.c_str());
  throw;
}

// Returns false, with nothing changed, if the draft cannot become the file.
bool UploadDraft::take_name() const {
  checked(::fdatasync(draft_.get()), path_);  // Or a power cut could leave the name with no content.
  if (!link_open_file(draft_.get(), path_) && !(replaces_ && rename_over_file())) return false;
  // Setting only this time shows as a write to whatever watches the folder. A program may have removed the file by now.
  const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}}};
  const UniqueFd file(::open(path_.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (file) ::futimens(file.get(), times.data());
  checked(::fsync(draft_.get()), path_);  // Commits the journal that has the new name, and any new folders.
  return true;
}

bool UploadDraft::rename_over_file() const {
  std::array<char, PATH_MAX> real{};
  if (::realpath(path_.c_str(), real.data()) == nullptr) return false;  // There is no file to replace.
  struct stat old{};
  struct stat draft{};
  const UniqueFd file = open_regular_file(path_, O_WRONLY, old);
  checked(::fstat(draft_.get(), &draft), path_);
  if (old.st_nlink > 1 || old.st_uid != draft.st_uid || old.st_gid != draft.st_gid || has_attributes(file.get()))
    return false;

  const std::string name = folder_of(real.data()) + std::string(kDraftPrefix) + std::to_string(draft.st_ino);
  if (!link_open_file(draft_.get(), name)) return false;
  // The mode is set by name, because a watch would report fchmod under a name that the kernel makes up.
  if (::chmod(name.c_str(), rights_.mode.value_or(old.st_mode) & ACCESSPERMS) == 0 &&
      ::rename(name.c_str(), real.data()) == 0)
    return true;
  ::unlink(name.c_str());
  return false;
}

// The copy runs from the end to the start and frees each copied part of the draft, so it needs no extra space.
void UploadDraft::copy_to_file() const {
  constexpr off_t kStepBytes = 1 << 16;
  struct stat status{};
  const UniqueFd file = open_regular_file(path_, O_WRONLY | O_CREAT | (replaces_ ? 0 : O_EXCL), status);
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
  checked(::fsync(file.get()), path_);
}

}  // namespace sandfleet
