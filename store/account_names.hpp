#pragma once

#include <set>
#include <string>

#include "store/snapshot.hpp"

namespace sandfleet {

// Every name that has used a sandbox, or that a key or an adjustment was made for. Commands check for typos against
// these.
struct AccountNames {
  std::set<std::string> templates;
  std::set<std::string> tenants;
  std::set<std::string> tools;
};

// Blocks, and throws on failure.
[[nodiscard]] AccountNames read_account_names(const LedgerSnapshot& ledger);

}  // namespace sandfleet
