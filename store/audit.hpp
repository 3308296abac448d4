#pragma once

#include <vector>

#include "store/rows.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {

struct AuditEntry {
  std::int64_t id = 0;
  AuditRow row;
};

// Up to `most` entries after `after_id`, oldest first. An empty `tenant` means every tenant. Blocks, and throws on
// failure.
[[nodiscard]] std::vector<AuditEntry> read_audit(const LedgerSnapshot& ledger, const std::string& tenant,
                                                 std::int64_t after_id, std::int64_t most);

}  // namespace sandfleet
