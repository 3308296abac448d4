#pragma once

#include <vector>

#include "store/rows.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {

struct AuditEntry {
  std::int64_t id = 0;
  AuditRow row;
};

// Oldest first. Of every tenant if `tenant` is empty. Blocks, and throws on failure.
[[nodiscard]] std::vector<AuditEntry> read_audit(const LedgerSnapshot& ledger, const std::string& tenant,
                                                 std::int64_t after_id, std::int64_t most);

}  // namespace sandfleet
