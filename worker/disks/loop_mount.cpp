#include "worker/disks/loop_mount.hpp"

#include <fcntl.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

// This must follow <sys/mount.h>, which defines some of the same names.
#include <linux/fs.h>

#include <chrono>
#include <limits>
#include <stdexcept>
#include <thread>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// A container's /dev has only the devices that existed when the container started.
void add_missing_node(const std::string& device) {
  const std::string node = "/dev/" + device;
  if (::access(node.c_str(), F_OK) == 0) return;
  const std::string major_and_minor = read_file("/sys/block/" + device + "/dev");
  const auto minor_number = static_cast<unsigned>(std::stoi(major_and_minor.substr(major_and_minor.find(':') + 1)));
  if (::mknod(node.c_str(), S_IFBLK | 0600, makedev(LOOP_MAJOR, minor_number)) < 0 && errno != EEXIST)
    checked(-1, node);
}

}  // namespace

UniqueFd open_locked(const std::string& path, int flags) {
  UniqueFd file = open_file(path, flags);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (::flock(file.get(), LOCK_EX | LOCK_NB) < 0) {
    if (errno != EWOULDBLOCK) checked(-1, "locking " + path);
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error(path + " is still in use by another worker or by one of its sandboxes");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return file;
}

MountPoint::MountPoint(std::string folder, const std::string& source, const char* type, const char* options)
    : folder_(std::move(folder)) {
  if (::mkdir(folder_.c_str(), 0700) < 0 && errno != EEXIST) checked(-1, folder_);
  if (::mount(source.c_str(), folder_.c_str(), type, MS_NOSUID | MS_NODEV, options) == 0) return;
  const int error = errno;
  ::rmdir(folder_.c_str());
  throw std::system_error(error, std::generic_category(), std::string("mounting ") + type + " on " + folder_);
}

MountPoint::~MountPoint() {
  if (::umount2(folder_.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
    spdlog::warn("could not unmount {}: {}", folder_, describe_errno(errno));
  ::rmdir(folder_.c_str());
}

// A loop device with an image attached. It frees itself once this descriptor is closed and nothing is mounted.
struct LoopMount::Device {
  explicit Device(const std::string& image_path) {
    const UniqueFd image = open_locked(image_path, O_RDWR);
    const UniqueFd control = open_file("/dev/loop-control", O_RDWR);
    loop_config config{.fd = static_cast<__u32>(image.get()), .block_size = kBlockBytes};
    // With direct I/O, a file's pages are cached once, and not again for each image below it.
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;
    while (true) {
      name = "loop" + std::to_string(checked(::ioctl(control.get(), LOOP_CTL_GET_FREE), "finding a loop device"));
      add_missing_node(name);
      file = open_file("/dev/" + name, O_RDWR);
      if (::ioctl(file.get(), LOOP_CONFIGURE, &config) == 0) return;
      // EBUSY means that another thread or process took the device first.
      if (errno != EBUSY) checked(-1, "attaching " + image_path + " to /dev/" + name);
      std::this_thread::yield();
    }
  }

  std::string name;
  UniqueFd file;
};

LoopMount::LoopMount(const std::string& image, std::string folder, const char* type, const char* options)
    : LoopMount(Device(image), std::move(folder), type, options) {}

LoopMount::LoopMount(const Device& device, std::string folder, const char* type, const char* options)
    : device_name_(device.name), mount_(std::move(folder), "/dev/" + device.name, type, options) {}

void LoopMount::sync() const { checked(::syncfs(open_file(folder(), O_RDONLY).get()), "syncing " + folder()); }

void LoopMount::settle() const {
  constexpr unsigned long kExt4Checkpoint = _IOW('f', 43, __u32);  // From Linux 5.13. Before, the copy replays.
  sync();
  __u32 flags = 0;
  ::ioctl(open_file(folder(), O_RDONLY).get(), kExt4Checkpoint, &flags);
}

void LoopMount::trim() const {
  fstrim_range everything{.len = std::numeric_limits<__u64>::max()};
  const UniqueFd root = open_file(folder(), O_RDONLY);
  if (::ioctl(root.get(), FITRIM, &everything) < 0)
    spdlog::warn("could not give back the free space of {}: {}", folder(), describe_errno(errno));
}

void LoopMount::update_size() const {
  const UniqueFd device = open_file("/dev/" + device_name_, O_RDONLY);
  checked(::ioctl(device.get(), LOOP_SET_CAPACITY), "resizing /dev/" + device_name_);
}

}  // namespace sandfleet
