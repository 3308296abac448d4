#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "worker/hosted_sandbox.hpp"

namespace sandfleet {

// The work folders in memory whose sandboxes have ended while the host's disk had no room for them. Each is saved as
// soon as there is room. Holdings owns the one instance.
class UnsavedFiles {
 public:
  UnsavedFiles(Executor executor, Clock& clock) : executor_(std::move(executor)), clock_(clock) {}

  // Takes a sandbox that has been removed, and `has_unsaved_files`.
  void hold(const std::shared_ptr<HostedSandbox>& sandbox);

  [[nodiscard]] const std::map<std::string, std::shared_ptr<HostedSandbox>>& by_name() const { return by_name_; }
  [[nodiscard]] std::int64_t memory_bytes() const;

  // These do nothing for a name that is not held. `save_now` throws DiskShortage if the files stay unsaved.
  [[nodiscard]] Task<> save_now(std::string name);
  [[nodiscard]] Task<> discard(std::string name);

  // Completes at once with false if files are held. Otherwise it gives true when this object may be destroyed.
  [[nodiscard]] Task<bool> finish();

  Condition changed;                   // Is notified when files come or go.
  std::function<void()> on_all_saved;  // May be empty.

 private:
  [[nodiscard]] Task<> retry_until_saved(std::string name);
  [[nodiscard]] Task<> put_away(std::string name);

  Executor executor_;
  Clock& clock_;
  std::map<std::string, std::shared_ptr<HostedSandbox>> by_name_;
  int retry_loops_ = 0;          // How many calls of `retry_until_saved` are under way.
  std::stop_source end_pauses_;  // Wakes them.
};

}  // namespace sandfleet
