#include "worker/disks/disk_store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>

#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"
#include "worker/disks/blank_disks.hpp"
#include "worker/disks/loop_mount.hpp"
#include "worker/disks/mkfs.hpp"
#include "worker/disks/space.hpp"
#include "worker/disks/space_guard.hpp"
#include "worker/disks/volume.hpp"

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

  [[nodiscard]] std::string volume_image() const { return folder + "/volume.xfs"; }
  [[nodiscard]] std::string image_of(const std::string& id) const { return mounts.folder() + "/volume/" + id; }
  [[nodiscard]] std::string marker_of(const std::string& name, const std::string& id) const {
    return fmt::format("{}/kept/{}.{}", folder, name, id);
  }

  void mount_volume() {
    const std::scoped_lock lock(volume_mutex);
    if (guard) return;
    if (!volume) volume.emplace(volume_image(), mounts.folder() + "/volume");
    for (const std::string& each : {folder, folder + "/.."}) sync_folder(each);
    guard.emplace(*volume, folder, promised_bytes);
  }

  const std::string folder;
  const UniqueFd folder_lock;
  const MountPoint mounts;  // Holds the mount points, so that none is left on the host's disk.
  BlankDisks blanks{mounts.folder()};
  std::atomic<std::int64_t> promised_bytes = kVolumeLogBytes;  // What the host has yet to give for writes so far.

  std::mutex volume_mutex;  // For making the two members below.
  std::optional<Volume> volume;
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
    if (mount) {
      store.guard->remove(*mount);
      if (!name.empty()) give_back_free_space();
      mount.reset();
    }
    if (name.empty()) ::unlink(store.image_of(id).c_str());
    const std::scoped_lock lock(store.names_mutex);
    store.open_names.erase(name);
  }

  void mount_image() {
    mount.emplace(store.image_of(id), store.mounts.folder() + '/' + id, "ext4", kDiskMountOptions);
    store.guard->add(*mount, store.image_of(id), std::stoll(read_file(mount->folder() + "/cap")));
    top_folder = mount->folder();
    work_folder = top_folder + "/work";
  }

  void give_back_free_space() const try {
    mount->sync();
    mount->trim();
  } catch (const std::system_error& error) {
    spdlog::warn("the disk {} may have lost writes that were not synced: {}", name, error.what());
  }

  Store& store;
  const std::string id;
  std::string name;  // Empty until the disk is kept.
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

// The image was synced when it was made, so only the marker is written here.
void Disk::keep_as(const std::string& name) {
  if (name.empty() || !std::ranges::all_of(name, [](unsigned char letter) { return std::isalnum(letter) != 0; }))
    throw std::runtime_error(fmt::format("a disk's name must be letters and digits, not \"{}\"", name));
  Store& store = state_->store;
  {
    const std::scoped_lock lock(store.names_mutex);
    if (state_->name != name) {
      if (!state_->name.empty()) throw std::runtime_error("the disk is already kept as " + state_->name);
      if (store.kept.contains(name)) throw std::runtime_error("another disk is kept as " + name);
      write_file(store.marker_of(name, state_->id), "", 0644);
      store.kept[name] = state_->id;
      store.open_names.insert(name);
      state_->name = name;
    }
  }
  sync_folder(store.folder + "/kept");
}

DiskStore::DiskStore(std::string folder) : state_(std::make_unique<State>(std::move(folder))) {
  Store& store = *state_;
  if (store.kept.empty()) {
    std::filesystem::remove(store.volume_image());  // The first disk gets a new volume.
    return;
  }
  if (!std::filesystem::exists(store.volume_image()))
    throw std::runtime_error(
        fmt::format("{} is missing, which holds the disks that {}/kept lists", store.volume_image(), store.folder));
  store.mount_volume();
  std::set<std::string> kept_ids;
  for (const auto& [name, id] : store.kept) kept_ids.insert(id);
  for (const auto& entry : std::filesystem::directory_iterator(store.volume->folder())) {
    if (!kept_ids.contains(entry.path().filename())) std::filesystem::remove(entry.path());
  }
}

DiskStore::~DiskStore() {
  if (state_->kept.empty()) ::unlink(state_->volume_image().c_str());
}

std::unique_ptr<Disk> DiskStore::create(std::int64_t bytes, int files) {
  if (bytes < 1 << 20 || bytes > std::int64_t{1} << 40)
    throw std::runtime_error(fmt::format("a disk must hold from 1 MiB to 1 TiB, not {} bytes", bytes));
  if (files < 1) throw std::runtime_error(fmt::format("a disk must hold at least 1 file, not {}", files));
  if (const auto cause = shortage(DiskUse::placeholder))
    throw std::system_error(ENOSPC, std::generic_category(), *cause);
  Store& store = *state_;
  store.mount_volume();
  store.volume->fit_to_host();

  auto disk = std::make_unique<Disk::State>(store, random_hex(16), "");
  const std::string image = store.image_of(disk->id);
  const UniqueFd file = store.blanks.write(image, bytes, files);
  disk->mount_image();
  checked(::fsync(file.get()), image);  // Last, as mounting has flushed nearly all.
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
  store.volume->make_room_to_mount();
  disk->mount_image();
  disk->mount->trim();
  return std::make_unique<Disk>(std::move(disk));
}

const std::string& DiskStore::scratch_folder() const { return state_->mounts.folder(); }

bool DiskStore::is_kept(const std::string& name) const {
  const std::scoped_lock lock(state_->names_mutex);
  return state_->kept.contains(name);
}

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
  std::filesystem::remove(store.image_of(id));
}

std::optional<std::string> DiskStore::shortage(DiskUse use) const {
  const Space host = space_at(state_->folder);
  // Programs get ENOSPC at two reserves, so new work starts with room for one.
  const std::int64_t needed = 3 * reserve_of(host);
  const std::int64_t left = std::max<std::int64_t>(0, host.available - state_->promised_bytes);
  if (left >= (use == DiskUse::new_work ? needed : reserve_of(host) * 5 / 4)) return std::nullopt;
  return fmt::format("the host's disk is nearly full: {} MiB is left for the data folder, and new work needs {} MiB",
                     left >> 20, needed >> 20);
}

std::vector<std::string> kept_disks(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& [name, id] : read_kept(folder)) names.push_back(name);
  return names;
}

}  // namespace sandfleet
