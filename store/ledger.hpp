#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/calendar.hpp"
#include "store/log_syncer.hpp"
#include "store/rows.hpp"

namespace sandfleet {

struct LedgerSettings {
  std::string path;
  bool sync_every_commit = false;
  double host_usd_per_hour = 0;
  std::int64_t capacity_bytes = 0;
  double ops_usd_per_month = 0;
  double fees_usd_per_month = 0;
  Calendar calendar;  // Roll-ups follow its hours.
  Duration keep_detail = std::chrono::years(100);
  std::string machine;       // The same for all daemons that run on one machine at a time.
  double machine_share = 1;  // How much of that machine the host's price pays for.
};

// What budgets need of the ledger, as the daemon found it.
struct OpeningBalance {
  double usd_today = 0;  // In the clouds, without the open intervals of those left running.
  double usd_this_month = 0;
  std::vector<LeftRunning> left_running;
  std::map<std::string, double> tenants_today;
  std::map<std::string, double> tenants_this_month;
};

// The daemon's connection for writing. Its calls block, and throw on failure. A commit reaches the disk within 100 ms,
// or before `write` returns if its batch must survive a power cut.
class Ledger {
 public:
  // Migrates the file, closes what a killed daemon left open, and begins a session.
  Ledger(const LedgerSettings& settings, WallTime now);
  ~Ledger();

  [[nodiscard]] SandboxId first_free_sandbox_id() const;

  [[nodiscard]] const OpeningBalance& opening_balance() const;

  void write(const LedgerBatch& batch);

  // Has all that is written synced to the disk, on another thread, so that later writes need not wait.
  void sync_now(LogSyncer::Done done);

  // Takes a short step of rolling up or of deleting old detail, if one is due by the last heartbeat. It is shorter
  // still when `should_yield`. True if another is due. It does not throw.
  bool tidy(const std::function<bool()>& should_yield);

  // Apart from `write`, so that no reply waits for the checkpoint that its own commit made due.
  void checkpoint_if_due();

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace sandfleet
