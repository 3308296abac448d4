#include "scheduler/metering/ledger_queue.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

#include "async/condition.hpp"

namespace sandfleet {

LedgerQueue::LedgerQueue(Executor executor, Clock& clock, Ledger& ledger)
    : executor_(std::move(executor)),
      clock_(clock),
      soon_(clock.make_alarm([this] {
        if (is_commit_due_) commit_now();
      })),
      writer_(ledger) {}

void LedgerQueue::add(RunKeyRow key) {
  batch_.must_survive_power_cut |= !key.run_id.empty();  // A row that frees its key may be lost without harm.
  batch_.run_keys.push_back(std::move(key));
}

Task<tl::expected<void, std::string>> LedgerQueue::commit() {
  Condition committed;
  std::optional<std::string> failure;
  submit([&] {
    failure = failure_;
    committed.notify();
  });
  co_await committed.wait();
  if (failure) co_return tl::make_unexpected(*failure);
  co_return tl::expected<void, std::string>();
}

void LedgerQueue::commit_soon() {
  if (!std::exchange(is_commit_due_, true)) soon_->set(clock_.now() + std::chrono::milliseconds(10));
}

void LedgerQueue::submit(std::function<void()> done) {
  if (add_last_rows_) add_last_rows_();
  is_commit_due_ = false;
  batch_.heartbeat = clock_.wall_time();  // With every commit, so that no row is later than the daemon's heartbeat.

  const std::optional<WallTime> heartbeat = batch_.heartbeat;
  writer_.submit(std::exchange(batch_, {}), [this, heartbeat, loop = asio::make_work_guard(executor_),
                                             done = std::move(done)](const std::optional<std::string>& failure) {
    asio::post(loop.get_executor(), [this, heartbeat, done, failure] {
      if (failure && !failure_) spdlog::error("cannot write the ledger, so runs are refused: {}", *failure);
      if (!failure && failure_) spdlog::info("the ledger can be written again");
      failure_ = failure;
      if (!failure) committed_until_ = heartbeat;
      if (done) done();
    });
  });
}

Refusal ledger_refusal(const std::string& cause) {
  return {RefusalCode::ledger_unavailable, "the ledger cannot be written: " + cause, 1};
}

}  // namespace sandfleet
