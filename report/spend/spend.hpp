// Everything that one or several ledgers say was spent, in groups that add up to the total.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cost_model/plan_terms.hpp"
#include "report/spend/query.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {

// The backend under which the host's unused cost is reported.
inline constexpr const char* kHostBackend = "local";

// What one group, or the whole report, cost.
struct Spend {
  // What the same sandboxes would cost at a provider's list price, without its plan's fee.
  struct Elsewhere {
    double work_usd = 0;   // Busy time alone.
    double pools_usd = 0;  // Starting and idle time.
  };

  Usage usage;
  double snapshots_usd = 0;
  double volumes_usd = 0;
  double unused_host_usd = 0;  // The host's price, less what its sandboxes were charged.
  double fees_usd = 0;
  double operations_usd = 0;
  double adjustments_usd = 0;
  std::map<std::string, Elsewhere> elsewhere;  // By provider.

  [[nodiscard]] double total_usd() const;
  void add(const Spend& other);
};

struct GroupKey {
  WallTime period;  // The period's start, if the groups are by time.
  // One for each dimension. Nothing where a cost has none, as idle time has no tenant.
  std::vector<std::optional<std::string>> values;

  auto operator<=>(const GroupKey&) const = default;
};

struct SpendReport {
  SpendQuery query;
  Period shown;  // The query's range, with an open end replaced by the start or the end of the ledgers' records.
  std::map<GroupKey, Spend> groups;
  Spend total;
  std::vector<Adjustment> adjustments;
  std::vector<std::string> caveats;  // Why groups are inexact, if they are.

  // The sizes of the sandboxes that did work, as the catalogue's first provider would bill them.
  std::map<Account, RunsOfSize> sizes;

  [[nodiscard]] Period period_of(const GroupKey& key) const;
};

using Ledgers = std::span<const LedgerSnapshot>;

// From the first start of a daemon to the last instant that one is known to have been up. Nothing if none has started.
[[nodiscard]] std::optional<Period> lifetime_of(Ledgers ledgers);

// Builds the report. With an empty catalogue it has no `elsewhere` and no `sizes`. Throws InvalidParameter if there are
// too many groups.
[[nodiscard]] SpendReport add_up(Ledgers ledgers, const SpendQuery& query, const Catalogue& prices);

}  // namespace sandfleet
