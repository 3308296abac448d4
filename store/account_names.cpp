#include "store/account_names.hpp"

#include "store/sql.hpp"

namespace sandfleet {

AccountNames read_account_names(const LedgerSnapshot& ledger) {
  SQLite::Statement accounts(ledger.database(), R"sql(
    SELECT template, tenant, tool FROM rollups WHERE view = 'payer'
    UNION SELECT template, tenant, tool
          FROM to_roll_up CROSS JOIN sandboxes USING (id) CROSS JOIN intervals ON sandbox_id = id
    UNION SELECT template, '', '' FROM rollups WHERE view = 'pool'
    UNION SELECT template, tenant, tool FROM adjustments
    UNION SELECT '', tenant, '' FROM api_keys)sql");
  AccountNames names;
  for_each_row(accounts, [&](Columns row) {
    for (std::set<std::string>* known : {&names.templates, &names.tenants, &names.tools}) {
      if (std::string name = row.text(); !name.empty()) known->insert(std::move(name));
    }
  });
  return names;
}

}  // namespace sandfleet
