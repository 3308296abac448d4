#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "store/ledger.hpp"

namespace sandfleet {

// Commits batches to the Ledger on a thread of its own, so that the event loop never waits for the disk. Batches that
// arrive during one commit share the next. Between commits the thread does the ledger's maintenance.
//
// The LedgerQueue owns it, and the Ledger must outlive it. The destructor commits what has been submitted.
class LedgerWriter {
 public:
  // Called on another thread after the commit, with the cause if it failed. For a batch that must survive a power cut,
  // the call comes only after the sync.
  using Done = LogSyncer::Done;

  explicit LedgerWriter(Ledger& ledger);
  ~LedgerWriter();

  // A batch whose commit fails is kept, and written ahead of later ones.
  void submit(LedgerBatch batch, Done done);

 private:
  void run();
  void maintain_until_needed();

  Ledger& ledger_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<std::pair<LedgerBatch, Done>> submitted_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sandfleet
