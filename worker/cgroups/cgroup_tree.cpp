#include "worker/cgroups/cgroup_tree.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "core/bytes.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "sandfleet-";
constexpr std::size_t kNameDigits = 12;

bool is_tree_name(const std::string& name) {
  return name.size() == kPrefix.size() + kNameDigits && name.starts_with(kPrefix) &&
         name.find_first_not_of("0123456789abcdef", kPrefix.size()) == std::string::npos;
}

// Other workers add and remove folders meanwhile, so errors only shorten the list.
std::vector<fs::path> folders_in(const fs::path& parent) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error); entry != fs::directory_iterator(); entry.increment(error)) {
    if (entry->is_directory(error)) folders.push_back(entry->path());
  }
  return folders;
}

// On v1, the processes that a killed worker left frozen can exit only after a thaw.
void thaw(const fs::path& folder) {
  const UniqueFd state(::open((folder / "freezer.state").c_str(), O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const ssize_t fails_in_other_hierarchies = ::write(state.get(), "THAWED", 6);
}

std::vector<std::string> with_freezer(const CgroupPath& path) {
  std::vector<std::string> folders = path.folders();
  if (!path.freezer.empty()) folders.insert(folders.begin(), path.freezer);
  return folders;
}

bool try_remove_tree(const fs::path& folder) {
  thaw(folder);
  for (const fs::path& child : folders_in(folder)) try_remove_tree(child);
  return ::rmdir(folder.c_str()) == 0 || errno == ENOENT;
}

// The processes of a worker that was just killed may still be on their way out.
void remove_tree(const fs::path& folder) {
  for (int attempt = 0; attempt < 500; ++attempt) {
    if (try_remove_tree(folder)) return;
    if (errno != EBUSY) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  spdlog::warn("cannot remove the cgroup {}: {}", folder.string(), describe_errno(errno));
}

void sweep_abandoned_trees(const std::string& parent) {
  for (const fs::path& folder : folders_in(parent)) {
    if (!is_tree_name(folder.filename())) continue;
    const UniqueFd lock(::open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    if (lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) remove_tree(folder);
  }
}

// Retries, because another worker's sweep may remove the folder before it is locked.
UniqueFd create_locked(const std::string& folder) {
  for (;;) {
    checked(::mkdir(folder.c_str(), 0755), folder);
    UniqueFd lock(::open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    if (lock) checked(TEMP_FAILURE_RETRY(::flock(lock.get(), LOCK_EX)), folder);
    if (lock && fs::exists(folder)) return lock;
  }
}

// The default limit on all sandboxes' processes together. It is high enough that no sandbox of a built-in template is
// refused a process because of its neighbours: those templates allow at most one process for each MiB, and the factor
// of 2 is for long-lived sandboxes, which share their memory. The rest of the machine keeps some pids.
int processes_for(std::int64_t memory_bytes) {
  constexpr std::int64_t kLeast = 16'384;
  const std::int64_t kernel_limit = std::min(std::stoll(read_file("/proc/sys/kernel/pid_max")),
                                             std::stoll(read_file("/proc/sys/kernel/threads-max")));
  return static_cast<int>(std::max(kLeast, std::min(2 * memory_bytes / kMiB, kernel_limit / 8 * 7)));
}

}  // namespace

void remove_abandoned_cgroups() {
  for (const std::string& folder : with_freezer(claim_own_cgroup())) sweep_abandoned_trees(folder);
}

CgroupTree::CgroupTree(std::int64_t memory_bytes, int processes, uid_t spawner)
    : name_(std::string(kPrefix) + random_hex(kNameDigits)),
      top_(claim_own_cgroup().child(name_)),
      sandboxes_(top_.child("sandboxes")) {
  try {
    for (const std::string& folder : with_freezer(top_)) locks_.push_back(create_locked(folder));
    const Cgroup top(top_);
    top.enable_controllers_below();
    top.forbid_swap();
    bases().create();
    bases().enable_controllers_below();
    sandboxes_.create();
    sandboxes_.keep_open();
    sandboxes_.enable_controllers_below();
    set_limits(memory_bytes, processes, spawner);
  } catch (...) {
    remove();
    throw;
  }
}

void CgroupTree::set_limits(std::int64_t memory_bytes, int processes, uid_t spawner) const {
  const Cgroup top(top_);
  top.let_spawn(spawner);
  top.limit_memory(memory_bytes);
  sandboxes().limit_processes(processes > 0 ? processes : processes_for(memory_bytes));
}

CgroupTree::~CgroupTree() { remove(); }

void CgroupTree::remove() const {
  for (const std::string& folder : with_freezer(top_)) remove_tree(folder);
}

}  // namespace sandfleet
