#include "services/sandboxes/snapshot.hpp"

#include "os/random.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

[[noreturn]] void refuse_without_memory(const std::string& why) {
  throw Refused(RefusalCode::unsupported, "memory: is required, but " + why);
}

}  // namespace

std::string new_snapshot_id(const std::string& daemon_name) { return "snap" + daemon_name + random_hex(20); }

Snapshot::~Snapshot() {
  if (is_stored) return;
  scheduler_.forget_snapshot(record.id);
  if (SavedFiles* files = scheduler_.saved_files(record.spec)) files->discard(record.id);
}

std::string Snapshot::describe_no_memory() const {
  return why_no_memory.empty() ? "the snapshot has only files" : why_no_memory;
}

std::shared_ptr<const SnapshotSource> Snapshot::source(MemoryWish wish) const {
  if (wish == MemoryWish::required && record.memory_bytes == 0) refuse_without_memory(describe_no_memory());
  const std::int64_t restored_bytes = wish == MemoryWish::no ? 0 : record.memory_bytes;
  return std::make_shared<const SnapshotSource>(SnapshotSource{record.id, record.spec, restored_bytes, is_stored});
}

KeptMemory Snapshot::checked(KeptMemory restored, MemoryWish wish) const {
  if (restored.is_kept() || wish == MemoryWish::no) return restored;
  if (restored.why_not.empty()) restored.why_not = describe_no_memory();
  if (wish == MemoryWish::required) refuse_without_memory(restored.why_not);
  return restored;
}

}  // namespace sandfleet
