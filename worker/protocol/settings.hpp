#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "core/time.hpp"

namespace sandfleet {

// Not `nobody`, whose other processes could trace or signal sandboxes.
inline constexpr uid_t kUsualSandboxUid = 65'533;

// What a daemon tells its worker, in `prepare`.
struct WorkerSettings {
  std::int64_t memory_bytes = 0;     // The limit for all sandboxes together.
  int processes = 0;                 // The limit for all sandboxes together. 0 derives it from `memory_bytes`.
  std::optional<uid_t> sandbox_uid;  // If the config states one.
  Duration longest_gap = std::chrono::minutes(5);  // How long kept sandboxes run on without a daemon.
};

template <typename Fields, typename Settings>
void visit_worker_settings(const Fields& field, Settings& settings) {
  field("memory_bytes", settings.memory_bytes);
  field("processes", settings.processes);
  field("sandbox_uid", settings.sandbox_uid);
  field("longest_gap_us", settings.longest_gap);
}

}  // namespace sandfleet
