#include "services/sandboxes/record_queue.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

namespace sandfleet {

Records read_records(const std::string& path) try {
  using Kind = SandboxTable::Kind;
  Records records;
  for (const auto& [id, bytes] : SandboxTable::read_all(path, Kind::sandbox))
    records.sandboxes.push_back(decode_record(bytes));
  for (const auto& [id, bytes] : SandboxTable::read_all(path, Kind::snapshot))
    records.snapshots.push_back(decode_snapshot_record(bytes));
  for (const auto& [id, bytes] : SandboxTable::read_all(path, Kind::volume))
    records.volumes.push_back(decode_volume_record(bytes));
  return records;
} catch (const std::exception& error) {
  throw std::runtime_error(fmt::format("cannot read the long-lived sandboxes in {}: {}", path, error.what()));
}

RecordQueue::RecordQueue(Executor executor, Clock& clock, const std::string& path)
    : executor_(std::move(executor)), path_(path), table_(path), clock_(clock) {}

void RecordQueue::change(Kind kind, const std::string& id, std::optional<std::string> bytes) {
  unwritten_[{kind, id}] = std::move(bytes);
  begin_writing();
}

void RecordQueue::begin_writing() {
  ++changes_;
  if (!std::exchange(is_writing_, true)) spawn(executor_, write_changes());
}

Task<> RecordQueue::write_changes() {
  while (tried_changes_ < changes_) {
    const std::int64_t taken = changes_;
    SandboxTable::Changes batch = std::exchange(unwritten_, {});
    std::function<void()> job = [&] { table_.write(batch); };
    try {
      co_await writer_.run(std::move(job));
      failure_.reset();
    } catch (const std::exception& error) {
      if (!failure_) spdlog::error("cannot write {}: {}", path_, error.what());
      failure_ = error.what();
      unwritten_.merge(batch);  // Later changes stay.
      retry_ = clock_.after(std::chrono::seconds(1), [this] { begin_writing(); });
    }
    tried_changes_ = taken;
    tried_.notify();
  }
  is_writing_ = false;
}

Task<> RecordQueue::commit() {
  if (failure_) begin_writing();
  const std::int64_t wanted = changes_;
  while (tried_changes_ < wanted) co_await tried_.wait();
  if (failure_) throw Refused({RefusalCode::ledger_unavailable, "the sandbox cannot be recorded: " + *failure_, 1});
}

Task<> RecordQueue::finish() {
  if (failure_) begin_writing();
  while (is_writing_) co_await tried_.wait();
  retry_.reset();
  if (failure_)
    throw std::runtime_error(fmt::format("the last changes could not be written to {}: {}", path_, *failure_));
}

}  // namespace sandfleet
