#include "store/adjustment.hpp"

#include <fmt/core.h>

#include "store/migrations.hpp"
#include "store/one_off_writer.hpp"
#include "store/sql.hpp"

namespace sandfleet {

void add_adjustment(const std::string& ledger_path, const Adjustment& adjustment) {
  try {
    OneOffWriter writer(ledger_path);
    SQLite::Database& database = writer.database();
    // Do not migrate: an older release's daemon may be up, and such a daemon does not take the write lock.
    if (schema_of(database) < ledger_migrations().size()) {
      throw std::runtime_error("it has an older schema: start this release's daemon on it once");
    }
    SQLite::Statement insert(database, R"sql(
      INSERT INTO adjustments (at_us, entered_us, usd, reason, template, backend, tenant, tool)
      VALUES (?, ?, ?, ?, nullif(?, ''), nullif(?, ''), nullif(?, ''), nullif(?, '')))sql");
    const Account& account = adjustment.account;
    execute(insert, micros(adjustment.at), micros(adjustment.entered), adjustment.usd, adjustment.reason,
            account.template_name, account.backend, account.tenant, account.tool);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot write the ledger {}: {}", ledger_path, error.what()));
  }
}

}  // namespace sandfleet
