#pragma once

#include <cstdint>
#include <string>

#include "core/time.hpp"

namespace sandfleet {

enum class EndReason : std::uint8_t { deleted, expired, idle, max_life, budget, lost, shutdown, set_aside };

// When and why a long-lived sandbox ended.
struct Ending {
  EndReason reason = EndReason::deleted;
  WallTime at;
};

// The ledger's `end_reason`, which the log and the client's errors repeat.
[[nodiscard]] const char* name_of(EndReason reason);

// For a client, such as "it ended at 2026-03-01T14:30:00Z, as its time to live ran out (end_reason: expired)".
[[nodiscard]] std::string explain(const Ending& ending);

}  // namespace sandfleet
