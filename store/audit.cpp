#include "store/audit.hpp"

#include "store/sql.hpp"

namespace sandfleet {

std::vector<AuditEntry> read_audit(const LedgerSnapshot& ledger, const std::string& tenant, std::int64_t after_id,
                                   std::int64_t most) {
  SQLite::Statement page(ledger.database(), R"sql(
    SELECT id, at_us, tenant, key_id, tool, route, outcome, duration_us, argument_bytes, result_bytes, run_id,
           destination
    FROM audit WHERE id > ?2 AND ?1 IN ('', tenant) ORDER BY id LIMIT ?3)sql");
  std::vector<AuditEntry> entries;
  for_each_row(with(page, tenant, after_id, most), [&](Columns row) {
    entries.push_back({row.integer(),
                       {row.time(), row.text(), row.text(), row.text(), row.text(), row.text(), row.duration(),
                        row.integer(), row.integer(), row.text(), row.text()}});
  });
  return entries;
}

}  // namespace sandfleet
