#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "store/ledger.hpp"

namespace sandfleet {

// Commits on a thread of its own. What arrives during one commit shares the next.
class LedgerWriter {
 public:
  // Called on another thread, with the cause if the commit failed. A batch that must survive a power cut is synced
  // first.
  using Done = LogSyncer::Done;

  explicit LedgerWriter(Ledger& ledger);
  ~LedgerWriter();

  // A batch whose commit fails is kept, and written ahead of later ones.
  void submit(LedgerBatch batch, Done done);

 private:
  void run();
  void tidy_until_needed();

  Ledger& ledger_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<std::pair<LedgerBatch, Done>> submitted_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sandfleet
