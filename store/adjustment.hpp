#pragma once

#include <string>

#include "core/time.hpp"
#include "store/usage.hpp"

namespace sandfleet {

// A correction to the recorded cost. An adjustment is never changed: to undo it, add another.
struct Adjustment {
  WallTime at;  // The time at which reports count it.
  WallTime entered;
  double usd = 0;
  std::string reason;
  Account account;  // Any name may be empty. The size is not used.
};

// Writes and syncs the adjustment on a connection of its own, whether or not a daemon is up. Throws on failure.
void add_adjustment(const std::string& ledger_path, const Adjustment& adjustment);

}  // namespace sandfleet
