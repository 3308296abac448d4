#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Syncs a ledger's write-ahead log to the disk shortly after each commit, on a thread of its own. So a power cut loses
// at most the last 100 ms, and no commit waits for the disk. The Ledger owns it, and destroys it before closing the
// database.
class LogSyncer {
 public:
  // Called on the syncer's thread, with the cause if the sync failed.
  using Done = std::function<void(const std::optional<std::string>& failure)>;

  explicit LogSyncer(const std::string& log_path);
  ~LogSyncer();  // Syncs what is left.

  // Says that the log has a commit that is not synced yet.
  void note_commit();

  // Syncs all commits so far without the usual delay.
  void sync_now(Done done);

  // Whether the last sync failed. The next commit brings another try.
  [[nodiscard]] bool is_failing() const { return is_failing_; }

 private:
  void run();
  std::optional<std::string> sync();

  UniqueFd log_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<Done> waiting_;
  bool has_unsynced_commit_ = false;
  bool is_stopping_ = false;
  std::atomic<bool> is_failing_ = false;
  std::thread thread_;
};

}  // namespace sandfleet
