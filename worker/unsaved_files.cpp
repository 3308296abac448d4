#include "worker/unsaved_files.hpp"

#include <algorithm>
#include <utility>

#include "async/sleep.hpp"

namespace sandfleet {

void UnsavedFiles::hold(const std::shared_ptr<HostedSandbox>& sandbox) {
  by_name_[sandbox->name()] = sandbox;
  ++retry_loops_;
  spawn(executor_, retry_until_saved(sandbox->name()));
  changed.notify();
}

std::int64_t UnsavedFiles::memory_bytes() const {
  std::int64_t bytes = 0;
  for (const auto& [name, sandbox] : by_name_) bytes += sandbox->unsaved_bytes();
  return bytes;
}

// A save that fails may have written much, so the tries come ever less often.
Task<> UnsavedFiles::retry_until_saved(std::string name) {
  constexpr Duration kLongestPause = std::chrono::seconds(15);
  for (Duration pause = std::chrono::seconds(1); by_name_.contains(name); pause = std::min(2 * pause, kLongestPause)) {
    co_await sleep(clock_, pause, end_pauses_.get_token());
    co_await put_away(name);
  }
  --retry_loops_;
  changed.notify();
}

Task<> UnsavedFiles::put_away(std::string name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) co_return;
  const std::shared_ptr<HostedSandbox> sandbox = found->second;
  co_await sandbox->put_files_away();
  if (sandbox->has_unsaved_files() || by_name_.erase(name) == 0) co_return;
  changed.notify();
  if (by_name_.empty() && on_all_saved) on_all_saved();
}

Task<> UnsavedFiles::save_now(std::string name) {
  co_await put_away(name);
  if (const auto found = by_name_.find(name); found != by_name_.end()) throw DiskShortage(found->second->save_error());
}

Task<> UnsavedFiles::discard(std::string name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) found->second->skip_saving();
  co_await put_away(name);
}

Task<bool> UnsavedFiles::finish() {
  if (!by_name_.empty()) co_return false;
  end_pauses_.request_stop();
  while (retry_loops_ > 0) co_await changed.wait();
  co_return true;
}

}  // namespace sandfleet
