#include "cli/commands/full_backup.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/wait.h>

#include <filesystem>

#include "cli/commands/template/pinned_folder.hpp"
#include "cli/flags/require.hpp"
#include "core/at_exit.hpp"
#include "images/open_image.hpp"
#include "images/store_layout.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"
#include "services/sandboxes/record_queue.hpp"
#include "store/backup.hpp"
#include "worker/bases/launch.hpp"
#include "worker/disks/disk_export.hpp"
#include "worker/protocol/protocol.hpp"
#include "worker/saved_sandboxes.hpp"
#include "worker/worker_folder.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// Layers need their owners, times, links, device nodes and extended attributes.
void copy_tree(const fs::path& from, const fs::path& to) {
  if (!fs::exists(from)) return;
  LaunchSpec cp{.argv = {"/bin/cp", "-a", "--preserve=xattr", from, to}, .user = {::geteuid(), ::getegid()}};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    cp.descriptors.push_back(copy_descriptor(stream));
  const UniqueFd process = launch(std::move(cp));
  siginfo_t exit{};
  checked(TEMP_FAILURE_RETRY(::waitid(P_PIDFD, process.get(), &exit, WEXITED)), "waitid");
  require(exit.si_code == CLD_EXITED && exit.si_status == 0, "cannot copy " + from.string());
}

void copy_images(const fs::path& from, const fs::path& to) {
  if (!fs::exists(from)) return;
  const UniqueFd holds_off_collector = lock_store(from, LOCK_SH);
  fs::create_directory(to, from);
  // The lists go first, so that a build which ends meanwhile leaves no list without its layers.
  for (const fs::path& file : fs::directory_iterator(from)) {
    if (file.extension() == kListExtension) fs::copy(file, to);
  }
  copy_tree(from / "layers", to / "layers");
  fs::create_directory(to / "drafts");
}

// Returns false if the worker's folder has no archive of that name.
bool copy_archives(const fs::path& from, const fs::path& to, const std::string& name) {
  const auto copy = [&](const std::string& archive) {
    if (!fs::is_regular_file(fs::symlink_status(from / archive))) return false;
    fs::create_directories((to / archive).parent_path());
    return fs::copy_file(from / archive, to / archive);
  };
  copy(SavedSandboxes::tmp_archive_of(name));
  return copy(SavedSandboxes::archive_of(name));
}

// The folder of a worker with root, with its disks within reach: through that worker, or else mounted here.
class RootWorkersFiles {
 public:
  RootWorkersFiles(const DataFolder& source, const fs::path& draft)
      : folder_(source.path(), "worker", 0755), copy_(draft / "worker") {
    const std::optional<pid_t> worker = lock_holder(source.path() + "/" + protocol::kLockName);
    if (!worker) claim_.emplace(source.path());
    fs::path seen_from = fmt::format("/proc/{}/cwd", worker.value_or(0));
    require(worker != 0, "the worker is in another PID namespace: run the backup where the worker runs");
    fs::create_directory(copy_);
    if (!worker || !fs::equivalent(seen_from, folder_.path())) {
      seen_from = folder_.path();
      if (!kept_disks(seen_from / "disks").empty()) own_store_.emplace(seen_from / "disks");
    }
    disks_ = seen_from / "disks";
    if (!kept_disks(disks_).empty()) export_.emplace(disks_, copied_store_.emplace(copy_ / "disks"));
  }

  bool copy(const std::string& name) {
    const bool has_disk = export_ && export_->copy(name);
    return copy_archives(folder_.path(), copy_, name) || has_disk;
  }

  void copy_all_images() const { copy_images(folder_.path() / kImageStore, copy_ / kImageStore); }

 private:
  PinnedFolder folder_;
  fs::path copy_;
  fs::path disks_;
  std::optional<WorkerFolder> claim_;  // Keeps a worker from starting while the disks are mounted here.
  std::optional<DiskStore> own_store_;
  std::optional<DiskStore> copied_store_;
  std::optional<DiskExport> export_;
};

// A sandbox, a snapshot or a volume that is deleted meanwhile is left out. Returns the sentence's counts.
std::string copy_sandboxes(const DataFolder& source, const fs::path& draft) {
  const Records records = read_records(source.sandboxes_path());
  std::optional<RootWorkersFiles> of_root;
  if (fs::exists(source.path() + "/worker")) {
    require(::geteuid() == 0, "--all needs root, as this data folder's worker has it: use sudo, and give --data-dir");
    of_root.emplace(source, draft);
  }
  const auto copy_files = [&](const std::string& name) {
    return (of_root && of_root->copy(name)) ||
           copy_archives(fs::path(source.path()) / "worker-rootless", draft / "worker-rootless", name);
  };
  SandboxTable::Changes copied;
  for (const SnapshotRecord& record : records.snapshots) {
    if (copy_files(record.id)) copied[{SandboxTable::Kind::snapshot, record.id}] = encode_record(record);
  }
  const std::size_t snapshots = copied.size();
  for (const SandboxRecord& record : records.sandboxes) {
    const bool is_still = record.lifetime.is_paused() || record.checkpoint_bytes > 0;
    if (is_still && copy_files(record.identity.id))
      copied[{SandboxTable::Kind::sandbox, record.identity.id}] = encode_record(record);
  }
  const std::size_t sandboxes = copied.size() - snapshots;
  for (VolumeRecord record : records.volumes) {
    record.may_have_changed = true;
    if (copy_files(record.id)) copied[{SandboxTable::Kind::volume, record.id}] = encode_record(record);
  }
  SandboxTable(draft / "sandboxes.db").write(copied);
  if (of_root) of_root->copy_all_images();
  return fmt::format(
      "Volumes: {}. Snapshots: {}. Paused sandboxes: {}. Sandboxes left out, as they run or are not local: {}",
      copied.size() - snapshots - sandboxes, snapshots, sandboxes, records.sandboxes.size() - sandboxes);
}

}  // namespace

std::string back_up_everything(const DataFolder& source, const std::string& destination) {
  const fs::path folder = (fs::absolute(destination) / "").lexically_normal().parent_path();
  require(!fs::exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder)),
          folder.string() + " exists already, and is left as it is");
  const DataFolder draft(folder.string() + ".part-" + random_hex(8));
  draft.create();
  const AtExit remove_draft([&draft] {
    std::error_code left_behind;
    fs::remove_all(draft.path(), left_behind);
  });
  const std::string ledger = source.prepare_ledger();
  const std::string counts = copy_sandboxes(source, draft.path());
  copy_tree(source.templates_path(), draft.templates_path());
  copy_ledger(ledger, draft.ledger_path());  // Last, so that it has a row for every record.
  if (const auto key = source.read_key()) replace_file(draft.key_path(), *key + "\n");
  // Restored processes have read the authority's certificate already.
  if (fs::exists(source.authority_path())) replace_file(draft.authority_path(), read_file(source.authority_path()));
  checked(::syncfs(open_file(draft.path(), O_RDONLY).get()), draft.path());
  fs::rename(draft.path(), folder);
  sync_folder(folder.parent_path());
  return fmt::format("Copied {} to {}. {}", source.path(), folder.string(), counts);
}

}  // namespace sandfleet
