#include "worker/disks/disk_store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/fs.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>

#include "core/at_exit.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"
#include "worker/disks/backing_store.hpp"
#include "worker/disks/blank_disks.hpp"
#include "worker/disks/extents.hpp"
#include "worker/disks/loop_mount.hpp"
#include "worker/disks/mkfs.hpp"
#include "worker/disks/space.hpp"
#include "worker/disks/space_guard.hpp"

namespace sandfleet {
namespace {

// Inode tables are holes and so read as zeros. Prefetched bitmaps would cost an idle disk memory.
constexpr const char* kDiskMountOptions = "discard,errors=remount-ro,noinit_itable,no_prefetch_block_bitmaps";

void make_folder_with_mode(const std::string& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) < 0 && errno != EEXIST) checked(-1, path);
  checked(::chmod(path.c_str(), mode), path);  // Whatever the umask.
}

// A disk is kept by an empty file on the host, kept/NAME.ID, so that its name can be read without mounting anything.
// Returns the ids by name.
std::map<std::string, std::string> read_kept(const std::string& folder) {
  std::map<std::string, std::string> ids;
  if (!std::filesystem::exists(folder + "/kept")) return ids;
  for (const auto& entry : std::filesystem::directory_iterator(folder + "/kept")) {
    if (entry.path().has_extension()) ids[entry.path().stem()] = entry.path().extension().string().substr(1);
  }
  return ids;
}

UniqueFd claim_store_folder(const std::string& folder) {
  if (::geteuid() != 0) throw std::runtime_error("disks need a worker that runs as root");
  checked(::access("/dev/loop-control", R_OK | W_OK), "disks need loop devices: /dev/loop-control");
  require_file_systems();
  checked(::access("/sys/fs/ext4", W_OK), "disks need a writable /sys/fs/ext4");
  make_folder_with_mode(folder, 0755);
  make_folder_with_mode(folder + "/kept", 0755);
  return open_locked(folder, O_RDONLY | O_DIRECTORY);
}

// What a store and its disks share.
struct Store {
  explicit Store(std::string path)
      : folder(std::move(path)),
        folder_lock(claim_store_folder(folder)),
        mounts(folder + "/mounts", "tmpfs", "tmpfs", "mode=700"),
        kept(read_kept(folder)) {}

  // The backing store's file and its mount point have these names in every data folder.
  [[nodiscard]] std::string backing_image() const { return folder + "/volume.xfs"; }
  [[nodiscard]] std::string image_of(const std::string& id) const { return mounts.folder() + "/volume/" + id; }
  [[nodiscard]] std::string checkpoint_of(const std::string& id) const { return image_of(id) + ".checkpoint"; }
  // Where a checkpoint is while it is being written or deleted.
  [[nodiscard]] std::string draft_of(const std::string& id) const { return image_of(id) + ".draft"; }
  [[nodiscard]] std::string marker_of(const std::string& name, const std::string& id) const {
    return fmt::format("{}/kept/{}.{}", folder, name, id);
  }

  // Empty if no disk is kept under that name.
  [[nodiscard]] std::string id_of(const std::string& name) {
    const std::scoped_lock lock(names_mutex);
    const auto found = kept.find(name);
    return found == kept.end() ? "" : found->second;
  }

  void delete_image(const std::string& id) const {
    std::error_code left_to_the_next_worker;
    for (const std::string& path : {checkpoint_of(id), image_of(id)})
      std::filesystem::remove_all(path, left_to_the_next_worker);
  }

  void mount_backing() {
    const std::scoped_lock lock(backing_mutex);
    if (guard) return;
    if (!backing) backing.emplace(backing_image(), mounts.folder() + "/volume");
    for (const std::string& each : {folder, folder + "/.."}) sync_folder(each);
    guard.emplace(*backing, folder, promised_bytes);
  }

  const std::string folder;
  const UniqueFd folder_lock;
  const MountPoint mounts;  // Holds the mount points, so that none is left on the host's disk.
  BlankDisks blanks{mounts.folder()};
  std::atomic<std::int64_t> promised_bytes = kBackingLogBytes;  // What the host has yet to give for writes so far.

  std::mutex backing_mutex;  // For making the two members below.
  std::optional<BackingStore> backing;
  std::optional<SpaceGuard> guard;

  std::mutex names_mutex;  // For the two members below.
  std::map<std::string, std::string> kept;
  std::set<std::string> open_names;
};

}  // namespace

struct DiskStore::State : Store {
  using Store::Store;
};

struct Disk::State {
  State(Store& owner, std::string image_id, std::string kept_name)
      : store(owner), id(std::move(image_id)), name(std::move(kept_name)) {}
  State(const State&) = delete;

  ~State() {
    unmount_image();
    if (name.empty()) store.delete_image(id);
    const std::scoped_lock lock(store.names_mutex);
    store.open_names.erase(name);
  }

  void mount_image() {
    mount.emplace(store.image_of(id), store.mounts.folder() + '/' + id, "ext4", kDiskMountOptions);
    // ext4's preallocation for small files leaves a hole in the image every 2 MiB, and a copy pays for each extent.
    write_all(open_file(mount->ext4_setting("mb_group_prealloc"), O_WRONLY).get(), "0", "mb_group_prealloc");
    store.guard->add(*mount, store.image_of(id), cap_bytes());
    top_folder = mount->folder();
    work_folder = top_folder + "/work";
  }

  [[nodiscard]] std::int64_t cap_bytes() const {
    return std::min<std::int64_t>(std::stoll(read_file(store.mounts.folder() + '/' + id + "/cap")),
                                  lower_cap.value_or(INT64_MAX));
  }

  void unmount_image() {
    if (!mount) return;
    store.guard->remove(*mount);
    if (!name.empty()) give_back_free_space();
    mount.reset();
  }

  // The kernel holds off writes to the source meanwhile, so the copy is of one instant.
  [[nodiscard]] static std::unique_ptr<Disk> copy_of(Store& store, const std::string& id) {
    auto copy = std::make_unique<State>(store, random_hex(16), "");
    copy->is_synced = false;
    const UniqueFd from = open_file(store.image_of(id), O_RDONLY);
    const UniqueFd to = open_file(store.image_of(copy->id), O_WRONLY | O_CREAT | O_EXCL, 0600);
    checked(::ioctl(to.get(), FICLONE, from.get()), "copying a disk");
    return std::make_unique<Disk>(std::move(copy));
  }

  // Writes the marker. Returns the id of the disk that has lost the name, if one has.
  std::string take_name(const std::string& new_name, bool replaces) {
    if (new_name.empty() || !std::ranges::all_of(new_name, [](unsigned char c) { return std::isalnum(c) != 0; }))
      throw std::runtime_error(fmt::format("a disk's name must be letters and digits, not \"{}\"", new_name));
    const std::scoped_lock lock(store.names_mutex);
    if (name == new_name) return {};
    if (!name.empty()) throw std::runtime_error("the disk is already kept as " + name);
    const auto other = store.kept.find(new_name);
    if (other == store.kept.end()) {
      write_file(store.marker_of(new_name, id), "", 0644);
    } else if (replaces && !store.open_names.contains(new_name)) {
      std::filesystem::rename(store.marker_of(new_name, other->second), store.marker_of(new_name, id));
    } else {
      throw std::runtime_error("another disk is kept as " + new_name);
    }
    name = new_name;
    store.open_names.insert(name);
    return std::exchange(store.kept[name], id);
  }

  void give_back_free_space() const try {
    mount->sync();
    mount->trim();
  } catch (const std::system_error& error) {
    spdlog::warn("the disk {} may have lost writes that were not synced: {}", name, error.what());
  }

  Store& store;
  const std::string id;
  std::string name;       // Empty until the disk is kept.
  bool is_synced = true;  // Whether the image's own file would survive a power cut.
  std::optional<std::int64_t> lower_cap;
  std::optional<LoopMount> mount;
  std::string top_folder;
  std::string work_folder;
};

Disk::Disk(std::unique_ptr<State> state) : state_(std::move(state)) {}

Disk::~Disk() = default;

const std::string& Disk::path() const { return state_->work_folder; }

const std::string& Disk::top() const { return state_->top_folder; }

void Disk::use_spare_room(const std::function<void()>& work) const {
  state_->store.guard->lift_limit(*state_->mount, work);
}

void Disk::mount() {
  state_->store.backing->make_room_to_mount();
  state_->mount_image();
}

void Disk::unmount() { state_->unmount_image(); }

void Disk::set_cap(std::optional<std::int64_t> bytes) {
  if (std::exchange(state_->lower_cap, bytes) != bytes && state_->mount)
    state_->store.guard->set_cap(*state_->mount, state_->cap_bytes());
}

void Disk::sync() const {
  if (state_->mount) state_->mount->settle();
}

void Disk::write_out() const {
  constexpr std::int64_t kMuchBytes = 1 << 20;
  if (state_->mount && delayed_bytes_of(*state_->mount) > kMuchBytes) state_->mount->sync();
}

std::unique_ptr<Disk> Disk::copy() const {
  sync();
  return State::copy_of(state_->store, state_->id);
}

void Disk::keep_as(const std::string& name, bool replaces) {
  Store& store = state_->store;
  if (!state_->is_synced) {
    checked(::fsync(open_file(store.image_of(state_->id), O_RDONLY).get()), "syncing a disk");
    if (std::filesystem::exists(checkpoint_folder())) store.backing->sync();
  }
  state_->is_synced = true;
  const std::string replaced = state_->take_name(name, replaces);
  sync_folder(store.folder + "/kept");
  if (!replaced.empty()) store.delete_image(replaced);
}

void Disk::keep_briefly_as(const std::string& name) { state_->take_name(name, /*replaces=*/false); }

void Disk::add_checkpoint(const std::function<void(const std::string&)>& write) {
  const Store& store = state_->store;
  const bool is_durable = state_->is_synced;
  const std::string draft = store.draft_of(state_->id);
  const AtExit remove_draft([&] {
    std::error_code left_to_the_next_worker;
    std::filesystem::remove_all(draft, left_to_the_next_worker);
  });
  make_folder_with_mode(draft, 0755);
  write(draft);
  if (is_durable) store.backing->sync();
  std::filesystem::rename(draft, checkpoint_folder());
  if (is_durable) sync_folder(store.backing->folder());
}

void Disk::drop_checkpoint() {
  const Store& store = state_->store;
  if (!std::filesystem::exists(checkpoint_folder())) return;
  std::filesystem::rename(checkpoint_folder(), store.draft_of(state_->id));
  sync_folder(store.backing->folder());
  std::filesystem::remove_all(store.draft_of(state_->id));
}

std::string Disk::checkpoint_folder() const { return state_->store.checkpoint_of(state_->id); }

DiskStore::DiskStore(std::string folder) : state_(std::make_unique<State>(std::move(folder))) {
  Store& store = *state_;
  if (store.kept.empty()) {
    std::filesystem::remove(store.backing_image());  // The first disk gets a new backing store.
    return;
  }
  if (!std::filesystem::exists(store.backing_image()))
    throw std::runtime_error(
        fmt::format("{} is missing, which holds the disks that {}/kept lists", store.backing_image(), store.folder));
  store.mount_backing();
  std::set<std::string> kept_paths;
  for (const auto& [name, id] : store.kept) kept_paths.insert({store.image_of(id), store.checkpoint_of(id)});
  for (const auto& entry : std::filesystem::directory_iterator(store.backing->folder())) {
    if (!kept_paths.contains(entry.path())) std::filesystem::remove_all(entry.path());
  }
}

DiskStore::~DiskStore() {
  if (state_->kept.empty()) ::unlink(state_->backing_image().c_str());
}

std::unique_ptr<Disk> DiskStore::create(std::int64_t bytes, int files) {
  if (bytes < 1 << 20 || bytes > std::int64_t{1} << 40)
    throw std::runtime_error(fmt::format("a disk must hold from 1 MiB to 1 TiB, not {} bytes", bytes));
  if (files < 1) throw std::runtime_error(fmt::format("a disk must hold at least 1 file, not {}", files));
  if (const auto cause = shortage(DiskUse::placeholder))
    throw std::system_error(ENOSPC, std::generic_category(), *cause);
  Store& store = *state_;
  store.mount_backing();
  store.backing->fit_to_host();

  auto disk = std::make_unique<Disk::State>(store, random_hex(16), "");
  const std::string image = store.image_of(disk->id);
  const UniqueFd file = store.blanks.write(image, bytes, files);
  disk->mount_image();
  checked(::fsync(file.get()), image);  // Last, as mounting has flushed nearly all.
  return std::make_unique<Disk>(std::move(disk));
}

std::unique_ptr<Disk> DiskStore::import(const std::function<void(const std::string&)>& write) {
  state_->mount_backing();
  auto disk = std::make_unique<Disk::State>(*state_, random_hex(16), "");
  disk->is_synced = false;
  write(state_->image_of(disk->id));
  return std::make_unique<Disk>(std::move(disk));
}

std::unique_ptr<Disk> DiskStore::open(const std::string& name) {
  Store& store = *state_;
  std::unique_ptr<Disk::State> disk;
  {
    const std::scoped_lock lock(store.names_mutex);
    const auto kept = store.kept.find(name);
    if (kept == store.kept.end()) throw std::runtime_error("no disk is kept as " + name);
    if (!store.open_names.insert(name).second) throw std::runtime_error("the disk " + name + " is already open");
    disk = std::make_unique<Disk::State>(store, kept->second, name);
  }
  const Disk::State& state = *disk;
  auto opened = std::make_unique<Disk>(std::move(disk));
  opened->drop_checkpoint();
  opened->mount();
  if (state.mount) state.mount->trim();
  return opened;
}

std::unique_ptr<Disk> DiskStore::copy(const std::string& name) {
  const std::string id = state_->id_of(name);
  if (id.empty()) throw std::runtime_error("no disk is kept as " + name);
  return Disk::State::copy_of(*state_, id);
}

std::string DiskStore::checkpoint_of(const std::string& name) const {
  const std::string id = state_->id_of(name);
  return !id.empty() && std::filesystem::exists(state_->checkpoint_of(id)) ? state_->checkpoint_of(id) : "";
}

std::int64_t DiskStore::measure(const std::string& name, KnownBlocks& known) const {
  const std::string id = state_->id_of(name);
  return id.empty() ? 0 : known.add_path(state_->image_of(id)) + known.add_path(state_->checkpoint_of(id));
}

const std::string& DiskStore::scratch_folder() const { return state_->mounts.folder(); }

bool DiskStore::is_kept(const std::string& name) const { return !state_->id_of(name).empty(); }

void DiskStore::remove(const std::string& name) {
  Store& store = *state_;
  std::string id;
  {
    const std::scoped_lock lock(store.names_mutex);
    const auto kept = store.kept.find(name);
    if (kept == store.kept.end()) return;
    if (store.open_names.contains(name)) throw std::runtime_error("the disk " + name + " is still open");
    id = kept->second;
    std::filesystem::remove(store.marker_of(name, id));
    store.kept.erase(kept);
  }
  sync_folder(store.folder + "/kept");  // After a power cut, no marker may name an image that has gone.
  store.delete_image(id);
}

std::optional<std::string> DiskStore::shortage(DiskUse use, std::int64_t more_bytes) const {
  const Space host = space_at(state_->folder);
  // Programs get ENOSPC at two reserves, so new work starts with room for one.
  const std::int64_t needed = (3 * reserve_of(host)) + more_bytes;
  const std::int64_t left = std::max<std::int64_t>(0, host.available - state_->promised_bytes);
  if (left >= (use == DiskUse::new_work ? needed : reserve_of(host) * 5 / 4)) return std::nullopt;
  return fmt::format("the host's disk is nearly full: {} MiB is left for the data folder, and new work needs {} MiB",
                     left >> 20, needed >> 20);
}

std::map<std::string, KeptDiskPaths> paths_of_kept_disks(const std::string& folder) {
  std::map<std::string, KeptDiskPaths> paths;
  for (const auto& [name, id] : read_kept(folder)) {
    const std::string image = fmt::format("{}/mounts/volume/{}", folder, id);
    paths[name] = {image, image + ".checkpoint", fmt::format("{}/mounts/{}", folder, id)};
  }
  return paths;
}

std::vector<std::string> kept_disks(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& [name, id] : read_kept(folder)) names.push_back(name);
  return names;
}

}  // namespace sandfleet
