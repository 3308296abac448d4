#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "core/calendar.hpp"
#include "store/log_syncer.hpp"
#include "store/recovery.hpp"
#include "store/rows.hpp"

namespace sandfleet {

struct LedgerSettings {
  std::string path;
  bool sync_every_commit = false;
  double host_usd_per_hour = 0;
  std::int64_t capacity_bytes = 0;
  double ops_usd_per_month = 0;
  double fees_usd_per_month = 0;
  Calendar calendar;                               // Roll-ups follow its hours.
  Duration keep_detail = std::chrono::years(100);  // How long detail rows are kept.
  std::string machine;                             // The same for all daemons that run on one machine at a time.
  double machine_share = 1;                        // How much of that machine the host's price pays for.
};

// What the ledger held when the daemon started, from which the budgets go on counting.
struct OpeningBalance {
  double usd_today = 0;  // Spent in the clouds, without the open intervals of `left_running`.
  double usd_this_month = 0;
  std::set<std::string> backends_in_use;  // Those on which the last daemon left a sandbox.
  std::vector<LeftRunning> left_running;
  std::map<SandboxId, KeptInterval> kept;        // A cloud sandbox among these is in `left_running` too.
  std::map<SandboxId, EndedLease> ended_leases;  // The rest of `Survivors::leases`, as far as the ledger has them.
  std::map<std::string, double> tenants_today;
  std::map<std::string, double> tenants_this_month;
};

// The daemon's connection for writing to the ledger. The daemon opens it at its start and keeps it until it stops. Its
// calls block, so a LedgerWriter makes them on a thread of its own. They throw on failure.
//
// A commit reaches the disk within 100 ms, or before `write` returns with `sync_every_commit`. To wait for the disk in
// other cases, use `sync_now`.
class Ledger {
 public:
  // Migrates the file, closes what a killed daemon left open, and begins a session.
  Ledger(const LedgerSettings& settings, WallTime now, const Survivors& survivors = {});
  ~Ledger();

  [[nodiscard]] SandboxId first_free_sandbox_id() const;

  [[nodiscard]] const OpeningBalance& opening_balance() const;

  void write(const LedgerBatch& batch);

  // Syncs all commits so far to the disk, and then calls `done`. Both happen on another thread, so that later writes
  // need not wait.
  void sync_now(LogSyncer::Done done);

  // Takes one short step of maintenance, if any is due as of the last heartbeat: rolling up, or deleting old rows. The
  // step ends early once `should_yield` is true. Returns whether another step is due. Never throws.
  bool maintain(const std::function<bool()>& should_yield);

  // Checkpoints the write-ahead log if it has grown large. This is not part of `write`, so that no reply waits for the
  // checkpoint that its own commit made due.
  void checkpoint_if_due();

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace sandfleet
