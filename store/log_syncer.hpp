#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Syncs a ledger's write-ahead log to the disk shortly after each commit, on a thread of its own. So a power cut loses
// at most the last 100 ms, and no reply waits for the disk. The ledger's connection must outlive it.
class LogSyncer {
 public:
  explicit LogSyncer(const std::string& log_path);
  ~LogSyncer();  // Syncs what is left.

  // Says that the log has a commit that is not synced yet.
  void note_commit();

  // Whether the last sync failed. It is tried again after the next commit.
  [[nodiscard]] bool is_failing() const { return is_failing_; }

 private:
  void run();
  void sync();

  UniqueFd log_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  bool has_unsynced_commit_ = false;
  bool is_stopping_ = false;
  std::atomic<bool> is_failing_ = false;
  std::thread thread_;
};

}  // namespace sandfleet
