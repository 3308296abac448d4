#pragma once

#include <set>
#include <string>

#include "store/snapshot.hpp"

namespace sandfleet {

// The names that have used a sandbox, or that a key or an adjustment was made for.
struct AccountNames {
  std::set<std::string> templates;
  std::set<std::string> tenants;
  std::set<std::string> tools;
};

// Blocks, and throws on failure.
[[nodiscard]] AccountNames read_account_names(const LedgerSnapshot& ledger);

}  // namespace sandfleet
