#pragma once

#include <string>

#include "core/time.hpp"
#include "store/usage.hpp"

namespace sandfleet {

// A correction to what was recorded. It is never changed: another one undoes it.
struct Adjustment {
  WallTime at;  // When reports count it.
  WallTime entered;
  double usd = 0;
  std::string reason;
  Account account;  // Any part may be empty. It has no size.
};

// Synced, on a connection of its own, whether or not a daemon is up. Throws on failure.
void add_adjustment(const std::string& ledger_path, const Adjustment& adjustment);

}  // namespace sandfleet
