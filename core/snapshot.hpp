// What the daemon and a worker say to each other about taking a snapshot.
#pragma once

#include <cstdint>
#include <string>

namespace sandfleet {

// Whether processes go along with the files. The worker's protocol has these numbers.
enum class MemoryWish : std::uint8_t { no, if_possible, required };

struct SnapshotOrder {
  std::string name;  // Letters and digits, unique for ever. The snapshot's files are saved under this name.
  MemoryWish memory = MemoryWish::if_possible;
  bool is_durable = true;  // Otherwise the snapshot need not survive a power cut.
};

// Whether processes were saved or restored.
struct KeptMemory {
  std::int64_t bytes = 0;  // What the processes take. 0 if they were not kept.
  std::string why_not;     // Empty if they were kept, or were not asked for.

  [[nodiscard]] bool is_kept() const { return bytes > 0; }
};

}  // namespace sandfleet
