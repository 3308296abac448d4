#include "backends/local/disk_work_folder.hpp"

#include <spdlog/spdlog.h>

#include "backends/local/folder_tree.hpp"

namespace sandfleet {
namespace {

constexpr Duration kPollEvery = std::chrono::seconds(1);

}  // namespace

DiskWorkFolder::DiskWorkFolder(LocalHost& host, SandboxId id, const Limits& limits)
    : host_(host), path_(host.homes + "/" + std::to_string(id)), limits_(limits) {}

Task<> DiskWorkFolder::create() {
  std::function<void()> job = [this] { make_private_folder(path_, host_.user); };
  co_await host_.workers.run(std::move(job));
}

void DiskWorkFolder::begin_polling(std::function<void()> on_far_over) {
  on_far_over_ = std::move(on_far_over);
  next_poll_ = host_.clock.after(kPollEvery, [this] {
    is_polling_ = true;
    spawn(host_.executor, poll());
  });
}

Task<> DiskWorkFolder::poll() {
  const FolderUsage far_over{2 * limits_.disk_bytes, std::int64_t{2} * limits_.files};
  FolderUsage usage;
  std::function<void()> job = [&] { usage = measure_folder(path_, far_over); };
  co_await host_.slow_workers.run(std::move(job));
  *is_over_cap_ = usage.bytes >= limits_.disk_bytes || usage.files >= limits_.files;
  if (next_poll_ && (usage.bytes > far_over.bytes || usage.files > far_over.files)) {
    spdlog::warn("ending a sandbox whose work folder {} is at twice its disk_mib or max_files, or cannot be measured",
                 path_);
    on_far_over_();
  } else if (next_poll_) {
    next_poll_->set(host_.clock.now() + kPollEvery);
  }
  is_polling_ = false;
  polled_.notify();
}

Task<> DiskWorkFolder::remove() {
  next_poll_.reset();
  while (is_polling_) co_await polled_.wait();
  std::function<void()> job = [this] { remove_folder(path_); };
  try {
    co_await host_.slow_workers.run(std::move(job));
  } catch (const std::system_error& error) {
    spdlog::warn("cannot remove {}: {}", path_, error.what());
  }
}

}  // namespace sandfleet
