#include "worker/saved_sandboxes.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <filesystem>

#include "os/files.hpp"
#include "worker/checkpoints/checkpoint.hpp"
#include "worker/disks/extents.hpp"

namespace sandfleet {
namespace {

constexpr const char* kDisks = "disks";
constexpr const char* kArchives = "archives";
constexpr const char* kArchiveEnding = ".archive";
constexpr const char* kTmpArchiveEnding = ".tmp-archive";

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
  const std::set<std::string> kept = names_in(".", ::geteuid() == 0);
  for (const auto& entry : std::filesystem::directory_iterator(kArchives)) {
    const std::filesystem::path& path = entry.path();
    const bool is_kept =
        path.extension() == kArchiveEnding || (path.extension() == kTmpArchiveEnding && kept.contains(path.stem()));
    if (!is_kept) std::filesystem::remove(entry);  // A killed worker's draft.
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

std::string SavedSandboxes::tmp_archive_of(const std::string& name) {
  return std::filesystem::path(archive_of(name)).replace_extension(kTmpArchiveEnding);
}

bool SavedSandboxes::is_in_archive(const std::string& name) const {
  return !(disks_ && disks_->is_kept(name)) && has_archive(name);
}

bool SavedSandboxes::has_own(const std::string& name) const {
  return has_archive(name) || (disks_ && disks_->is_kept(name));
}

bool SavedSandboxes::has(const std::string& name) const { return has_own(name) || names().contains(name); }

DiskStore& SavedSandboxes::disks_for(const std::string& name) {
  if (!has_own(name) && names_in(other_folder_, ::geteuid() != 0).contains(name)) {
    throw std::runtime_error(::geteuid() == 0 ? "its files were saved by a worker without root, so it needs one again"
                                              : "its files were saved by a worker with root, so it needs one again");
  }
  if (!disks_) throw std::runtime_error("its files are on a disk, and " + why_no_disks_);
  return *disks_;
}

// Archives and checkpoints are never changed in place, so a snapshot can have links to their files.
KeptMemory SavedSandboxes::snapshot(const std::string& name, const SnapshotOrder& order) {
  namespace fs = std::filesystem;
  const std::string checkpoint = disks_ && order.memory != MemoryWish::no ? disks_->checkpoint_of(name) : "";
  KeptMemory memory;
  if (checkpoint.empty() && order.memory != MemoryWish::no) memory.why_not = "the sandbox has lost its processes";
  if (checkpoint.empty() && order.memory == MemoryWish::required) throw CheckpointFailure(memory.why_not);
  if (is_in_archive(name)) {
    fs::create_hard_link(archive_of(name), archive_of(order.name));
    sync_folder(kArchives);
    return memory;
  }
  const std::unique_ptr<Disk> copy = copy_disk(name);
  if (!checkpoint.empty()) {
    memory.bytes = read_checkpoint_facts(checkpoint).memory_bytes;
    copy->add_checkpoint([&](const std::string& folder) { link_checkpoint(checkpoint, folder); });
  }
  keep_snapshot(*copy, order);
  return memory;
}

void SavedSandboxes::keep_snapshot(Disk& copy, const SnapshotOrder& order) {
  if (order.is_durable) {
    copy.keep_as(order.name);
  } else {
    copy.keep_briefly_as(order.name);
  }
}

std::vector<std::int64_t> SavedSandboxes::measure(const std::vector<std::string>& names) const {
  KnownBlocks known;
  std::vector<std::int64_t> sizes;
  for (const std::string& name : names) {
    std::int64_t& bytes = sizes.emplace_back(disks_ ? disks_->measure(name, known) : 0);
    for (const std::string& archive : {archive_of(name), tmp_archive_of(name)}) {
      if (std::filesystem::exists(archive)) bytes += static_cast<std::int64_t>(std::filesystem::file_size(archive));
    }
  }
  return sizes;
}

std::set<std::string> SavedSandboxes::names() const {
  std::set<std::string> names = names_in(".", ::geteuid() == 0);
  names.merge(names_in(other_folder_, ::geteuid() != 0));
  return names;
}

void SavedSandboxes::discard(const std::string& name) {
  std::filesystem::remove(archive_of(name));
  if (disks_) disks_->remove(name);
  std::filesystem::remove(tmp_archive_of(name));
}

}  // namespace sandfleet
