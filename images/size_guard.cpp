#include "images/size_guard.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "os/error.hpp"

namespace sandfleet {
namespace {

// The tools' own records are in the watched folder too. They must not stop an image that is just within the limits.
constexpr TreeSize kToolsOwn{.bytes = 16 * kMiB, .files = 16 * kMostLayers};

}  // namespace

void check_host_room(const std::filesystem::path& folder) {
  struct statvfs disk{};
  checked(::statvfs(folder.c_str(), &disk), folder.string());
  const auto total = static_cast<std::int64_t>(disk.f_blocks * disk.f_frsize);
  const std::int64_t kept_free = 3 * std::clamp(total / 50, 32 * kMiB, kGiB);
  if (static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize) < kept_free) {
    throw std::runtime_error(
        fmt::format("the data folder's disk has no room for the image, as {} MiB must stay free", kept_free / kMiB));
  }
  if (disk.f_favail < std::min<fsfilcnt_t>(disk.f_files / 50, 100'000))
    throw std::runtime_error("the data folder's disk has too few free inodes for the image");
}

void check_size(const TreeSize& size, const ImageSettings& settings, const std::string& what) {
  if (size.bytes > settings.most_bytes)
    throw std::runtime_error(
        fmt::format("{} is larger than {}, {} MiB", what, settings.name_of_most_bytes, settings.most_bytes / kMiB));
  if (size.files > settings.most_files)
    throw std::runtime_error(fmt::format("{} has more files than images.max_files, {}", what, settings.most_files));
}

SizeGuard::SizeGuard(std::string step, std::filesystem::path folder, const ImageSettings& settings,
                     BuildObserver& observer)
    : step_(std::move(step)), folder_(std::move(folder)), settings_(settings), observer_(observer) {}

void SizeGuard::check() {
  check_host_room(folder_);
  if (const Clock::time_point began = Clock::now(); began >= next_measure_) {
    size_ = {};
    visit_tree(folder_, [&](const TreeEntry& entry) {
      size_.add(entry);
      if (size_.files % 4096 == 0) check_host_room(folder_);  // The step goes on writing during a long walk.
    });
    // Measuring takes at most a tenth of the time.
    next_measure_ =
        Clock::now() + std::max<Clock::duration>(9 * (Clock::now() - began), std::chrono::milliseconds(100));
    check_size({size_.bytes - kToolsOwn.bytes, size_.files - kToolsOwn.files}, settings_, "the image");
  }
  observer_.on_progress(step_, size_.bytes);
}

}  // namespace sandfleet
