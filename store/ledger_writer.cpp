#include "store/ledger_writer.hpp"

#include <algorithm>
#include <iterator>

namespace sandfleet {
namespace {

template <typename Row>
void append(std::vector<Row>& to, std::vector<Row>& from) {
  std::ranges::move(from, std::back_inserter(to));
}

void merge(LedgerBatch& earlier, LedgerBatch& later) {
  append(earlier.sandboxes, later.sandboxes);
  append(earlier.cloud_sandboxes, later.cloud_sandboxes);
  append(earlier.intervals, later.intervals);
  append(earlier.confirmed_leases, later.confirmed_leases);
  append(earlier.ends, later.ends);
  append(earlier.run_keys, later.run_keys);
  append(earlier.runs, later.runs);
  append(earlier.audit, later.audit);
  if (later.heartbeat) earlier.heartbeat = later.heartbeat;
}

}  // namespace

LedgerWriter::LedgerWriter(Ledger& ledger) : ledger_(ledger), thread_([this] { run(); }) {}

LedgerWriter::~LedgerWriter() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void LedgerWriter::submit(LedgerBatch batch, Done done) {
  {
    const std::scoped_lock lock(mutex_);
    submitted_.emplace_back(std::move(batch), std::move(done));
  }
  has_work_.notify_one();
}

void LedgerWriter::run() {
  LedgerBatch unwritten;
  for (;;) {
    decltype(submitted_) taken;
    {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [this] { return is_stopping_ || !submitted_.empty(); });
      if (submitted_.empty()) return;
      taken.swap(submitted_);
    }
    for (auto& [batch, done] : taken) merge(unwritten, batch);

    std::optional<std::string> failure;
    try {
      ledger_.write(unwritten);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    for (auto& [batch, done] : taken) {
      if (batch.must_survive_power_cut && !failure) {
        ledger_.sync_now(std::move(done));
      } else {
        done(failure);
      }
    }
    if (!failure) unwritten = {};
    ledger_.checkpoint_if_due();
    if (!failure) maintain_until_needed();
  }
}

// Does maintenance until a batch is waiting. It always takes at least one step, so that maintenance keeps up under any
// load.
void LedgerWriter::maintain_until_needed() {
  const auto is_needed = [this] {
    const std::scoped_lock lock(mutex_);
    return is_stopping_ || !submitted_.empty();
  };
  while (ledger_.maintain(is_needed) && !is_needed()) ledger_.checkpoint_if_due();
}

}  // namespace sandfleet
