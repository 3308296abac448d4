#pragma once

#include <functional>
#include <optional>
#include <string>

#include "async/clock.hpp"
#include "async/task.hpp"
#include "core/outcome.hpp"
#include "store/ledger_writer.hpp"

namespace sandfleet {

// The rows that wait for the ledger's next commit. All rows about sandboxes, runs and tool calls go through here, from
// the event loop to the ledger's own thread, so rows that come together share one commit. The daemon owns it for its
// whole life.
class LedgerQueue {
 public:
  LedgerQueue(Executor executor, Clock& clock, Ledger& ledger);

  void add(RunRow run) { batch_.runs.push_back(std::move(run)); }
  void add(AuditRow row) { batch_.audit.push_back(std::move(row)); }

  // A key's commit is synced to disk, so that its code runs at most once even after a power cut.
  void add(RunKeyRow key);

  // For the Meter, which writes the sandboxes' rows. `add_last_rows` is called just before each commit.
  [[nodiscard]] LedgerBatch& batch() { return batch_; }
  void before_each_commit(std::function<void()> add_last_rows) { add_last_rows_ = std::move(add_last_rows); }

  // Completes when all rows so far are in the ledger, or gives the cause. Rows that fail are retried with the next
  // commit.
  [[nodiscard]] Task<tl::expected<void, std::string>> commit();

  // Begins a commit, and does not wait for it.
  void commit_now() { submit({}); }

  // Commits within 10 ms if nothing else does, so that the rows do not weigh on a later run's commit.
  void commit_soon();

  // The heartbeat of the last commit that succeeded.
  [[nodiscard]] const std::optional<WallTime>& committed_until() const { return committed_until_; }

  // Why the last commit failed, if it did.
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }

 private:
  void submit(std::function<void()> done);

  Executor executor_;
  Clock& clock_;
  LedgerBatch batch_;
  std::function<void()> add_last_rows_;
  std::optional<std::string> failure_;
  std::optional<WallTime> committed_until_;
  std::unique_ptr<Alarm> soon_;
  bool is_commit_due_ = false;
  LedgerWriter writer_;
};

// What a client is told when a commit has failed with `cause`.
[[nodiscard]] Refusal ledger_refusal(const std::string& cause);

}  // namespace sandfleet
