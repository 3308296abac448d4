#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/calendar.hpp"
#include "store/adjustment.hpp"
#include "store/usage_query.hpp"

namespace sandfleet {

// One life of a daemon, with the prices then in force.
struct Session {
  Period period;
  double host_usd_per_hour = 0;
  double ops_usd_per_month = 0;
  double fees_usd_per_month = 0;
  std::string time_zone;
  std::string machine;       // The same for daemons that ran on one machine at a time. Empty if it was not recorded.
  double machine_share = 1;  // How much of that machine the host's price pays for.
};

// A ledger as it is at one instant, on a read-only connection. Every report reads through one. Its calls block, and
// throw on failure.
//
// Keep it only for one command or request: while it lives, the ledger's write-ahead log can only grow.
class LedgerSnapshot {
 public:
  // If a daemon is using the ledger, pass the present time as `live_until`, and its session and open intervals count up
  // to then. Otherwise they end at the last heartbeat.
  LedgerSnapshot(const std::string& path, std::optional<WallTime> live_until);
  LedgerSnapshot(LedgerSnapshot&&) noexcept;
  ~LedgerSnapshot();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& installation_id() const { return installation_id_; }
  [[nodiscard]] const std::vector<Session>& sessions() const { return sessions_; }
  [[nodiscard]] const std::vector<Adjustment>& adjustments() const { return adjustments_; }
  [[nodiscard]] UsageAnswer usage(const UsageQuery& query) const;

  // For the store's other readers.
  [[nodiscard]] const SQLite::Database& database() const { return *database_; }

 private:
  std::string path_;
  std::unique_ptr<SQLite::Database> database_;
  std::string installation_id_;
  std::vector<Session> sessions_;
  std::vector<Adjustment> adjustments_;
};

}  // namespace sandfleet
