#pragma once

#include <optional>
#include <string>
#include <vector>

#include "async/clock.hpp"
#include "async/condition.hpp"
#include "async/thread_pool.hpp"
#include "services/sandboxes/sandbox_record.hpp"
#include "store/sandbox_table.hpp"

namespace sandfleet {

// Reads a data folder's records, also while a daemon has them. Throws if one cannot be read.
[[nodiscard]] Records read_records(const std::string& path);

// Writes the records of long-lived sandboxes, snapshots and volumes on a thread of its own. A change is written as soon
// as the last write is over, so changes that come together share one commit. One that fails is tried again. The daemon
// owns the queue, and awaits `finish` before it drops it.
class RecordQueue {
 public:
  RecordQueue(Executor executor, Clock& clock, const std::string& path);

  // What earlier daemons have left. Call it before any change. Throws if a record cannot be read.
  [[nodiscard]] Records read_all() const { return read_records(path_); }

  void put(const SandboxRecord& record) { change(Kind::sandbox, record.identity.id, encode_record(record)); }
  void put(const SnapshotRecord& record) { change(Kind::snapshot, record.id, encode_record(record)); }
  void put(const VolumeRecord& record) { change(Kind::volume, record.id, encode_record(record)); }
  void erase(const SandboxRecord& record) { change(Kind::sandbox, record.identity.id, std::nullopt); }
  void erase(const SnapshotRecord& record) { change(Kind::snapshot, record.id, std::nullopt); }
  void erase(const VolumeRecord& record) { change(Kind::volume, record.id, std::nullopt); }

  // Completes when the changes so far are on the disk. Throws Refused if they could not be written.
  [[nodiscard]] Task<> commit();
  // As `commit`, and nothing is tried again afterwards. Throws std::runtime_error.
  [[nodiscard]] Task<> finish();

 private:
  using Kind = SandboxTable::Kind;

  void change(Kind kind, const std::string& id, std::optional<std::string> bytes);
  void begin_writing();
  [[nodiscard]] Task<> write_changes();

  Executor executor_;
  std::string path_;
  SandboxTable table_;
  SandboxTable::Changes unwritten_;
  std::int64_t changes_ = 0;
  std::int64_t tried_changes_ = 0;  // How many of `changes_` the last write had.
  std::optional<std::string> failure_;
  bool is_writing_ = false;
  Condition tried_;
  Clock& clock_;
  std::unique_ptr<Alarm> retry_;
  ThreadPool writer_{1};
};

}  // namespace sandfleet
