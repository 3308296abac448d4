#include "worker/saved_sandboxes.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <filesystem>

namespace sandfleet {
namespace {

constexpr const char* kDisks = "disks";
constexpr const char* kArchives = "archives";
constexpr const char* kArchiveEnding = ".archive";

// Only a worker with root has disks.
std::set<std::string> names_in(const std::string& folder, bool is_of_root) {
  const auto disks = is_of_root ? kept_disks(folder + "/" + kDisks) : std::vector<std::string>();
  std::set<std::string> names(disks.begin(), disks.end());
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder + "/" + kArchives, missing)) {
    if (entry.path().extension() == kArchiveEnding) names.insert(entry.path().stem());
  }
  return names;
}

}  // namespace

SavedSandboxes::SavedSandboxes(std::string other_folder) : other_folder_(std::move(other_folder)) {
  std::filesystem::create_directory(kArchives);
  for (const auto& entry : std::filesystem::directory_iterator(kArchives)) {
    if (entry.path().extension() != kArchiveEnding) std::filesystem::remove(entry);  // A killed worker's draft.
  }
  try {
    if (::geteuid() != 0) throw std::runtime_error("the worker is not root");
    if (::syscall(SYS_mount_setattr, -1, "", 0, nullptr, 0) < 0 && errno == ENOSYS)
      throw std::runtime_error("Linux before 5.12 has no idmapped mounts");
    disks_.emplace(kDisks);
  } catch (const std::runtime_error& error) {
    why_no_disks_ = error.what();
  }
}

std::string SavedSandboxes::archive_of(const std::string& name) {
  if (name.empty() || !std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0; }))
    throw std::invalid_argument("the name of a sandbox's files must be letters and digits");
  return std::string(kArchives) + "/" + name + kArchiveEnding;
}

bool SavedSandboxes::has_archive(const std::string& name) { return std::filesystem::exists(archive_of(name)); }

bool SavedSandboxes::has_own(const std::string& name) const {
  return has_archive(name) || (disks_ && disks_->is_kept(name));
}

bool SavedSandboxes::has(const std::string& name) const { return has_own(name) || names().contains(name); }

std::unique_ptr<Disk> SavedSandboxes::open_disk(const std::string& name) {
  if (!has_own(name) && names_in(other_folder_, ::geteuid() != 0).contains(name)) {
    throw std::runtime_error(::geteuid() == 0 ? "its files were saved by a worker without root, so it needs one again"
                                              : "its files were saved by a worker with root, so it needs one again");
  }
  if (!disks_) throw std::runtime_error("its files are on a disk, and " + why_no_disks_);
  return disks_->open(name);
}

std::set<std::string> SavedSandboxes::names() const {
  std::set<std::string> names = names_in(".", ::geteuid() == 0);
  names.merge(names_in(other_folder_, ::geteuid() != 0));
  return names;
}

void SavedSandboxes::discard(const std::string& name) {
  std::filesystem::remove(archive_of(name));
  if (disks_) disks_->remove(name);
}

}  // namespace sandfleet
