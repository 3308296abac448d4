// Compares a provider's bill with the ledger, day by day or over the bill's longer periods.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/document.hpp"
#include "report/spend/spend.hpp"

namespace sandfleet {

// A day, or the several days that a row of the bill is for.
struct ReconciledDay {
  std::string name;                  // The first day.
  std::string last_day;              // Equals `name` for a single day.
  std::optional<double> billed_usd;  // Nothing if the bill leaves the day out.
  double ledger_usd = 0;

  [[nodiscard]] double excess_usd() const { return billed_usd.value_or(0) - ledger_usd; }
};

struct BilledAmount {
  Period days;
  double usd = 0;
};

struct Reconciliation {
  std::optional<std::string> backend;  // Nothing means all backends, with the fees.
  double tolerance_usd = 0;
  std::string time_zone;
  std::vector<ReconciledDay> days;
  std::vector<std::string> caveats;

  [[nodiscard]] bool differs(const ReconciledDay& day) const;
  [[nodiscard]] std::int64_t days_that_differ() const;
  [[nodiscard]] ReconciledDay total() const;
};

// `bill` must have at least one period, in order and without overlaps. The days from its first to its last are
// compared, as far as they are in the query's range. A period that is partly in the range is compared whole.
[[nodiscard]] Reconciliation reconcile(Ledgers ledgers, const SpendQuery& query, const std::vector<BilledAmount>& bill,
                                       const std::optional<std::string>& backend, double tolerance_usd);

[[nodiscard]] Table reconciliation_table(const Reconciliation& reconciliation);
[[nodiscard]] Document reconciliation_document(const Reconciliation& reconciliation);

}  // namespace sandfleet
