#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace sandfleet {

struct LocalSettings {
  std::int64_t memory_bytes = 0;  // For all sandboxes together, as is the next.
  int processes = 0;              // 0 for as many as that memory calls for.
  uid_t sandbox_uid = 65'533;     // Not `nobody`, whose other processes could trace or signal sandboxes.
  std::string homes;              // For work folders on disk. It is emptied at the start.
};

}  // namespace sandfleet
