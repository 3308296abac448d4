#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace sandfleet {

struct LocalSettings {
  std::int64_t memory_bytes = 0;  // The limit for all sandboxes together.
  int processes = 0;              // The limit for all sandboxes together. 0 derives it from `memory_bytes`.
  uid_t sandbox_uid = 65'533;     // Not `nobody`, whose other processes could trace or signal sandboxes.
  std::string homes;              // The parent of the work folders that are on disk. The backend empties it at startup.
};

}  // namespace sandfleet
