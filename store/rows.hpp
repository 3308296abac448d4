#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/calendar.hpp"
#include "core/run.hpp"
#include "core/time.hpp"

// What the daemon writes to the ledger. docs/ledger.md describes the tables.
namespace sandfleet {

struct SandboxRow {
  SandboxId id = 0;
  std::string template_name;
  std::string backend;
  double vcpus = 0;
  std::int64_t memory_bytes = 0;
  Duration billing_increment{1};
  WallTime created;
};

// What is known of a cloud sandbox beyond its SandboxRow. It overwrites the size and the start there.
struct CloudSandboxRow {
  SandboxId id = 0;
  std::string provider_id;
  double vcpus = 0;
  std::int64_t memory_bytes = 0;
  Duration billing_increment{1};
  WallTime created;
  WallTime expires;  // The provider ends the sandbox by then.
};

// A cloud sandbox that an earlier daemon did not see the end of.
struct LeftRunning {
  CloudSandboxRow cloud_sandbox;
  std::string backend;
  int sequence = 0;  // The last three members describe the sandbox's open interval.
  WallTime since;
  double usd_per_second = 0;
};

struct SandboxEnd {
  SandboxId id = 0;
  WallTime ended;
  std::string reason;
  bool is_backdated = false;  // Whether its intervals go past `ended`, and must be cut there.
};

// Writing the same `sandbox` and `sequence` again updates the row, which is how an open interval is closed.
struct IntervalRow {
  SandboxId sandbox = 0;
  int sequence = 0;
  SandboxState state = SandboxState::starting;
  WallTime start;
  std::optional<Duration> duration;  // Nothing while the interval is open.
  double usd_per_second = 0;
  Attribution payer;
};

// A sandbox that outlived the last daemon, with the open interval in which its lease goes on.
struct KeptInterval {
  IntervalRow row;
  double earlier_usd = 0;  // What the lease has cost before that interval.
  WallTime last_seen{};    // The last heartbeat of the last daemon that found the sandbox alive.
  // When the sandbox should have ended by itself, if it has been without a daemon for longer than it waits for one. The
  // gap is then counted only up to this time.
  std::optional<WallTime> presumed_end;
};

// What a daemon has learned of a sandbox that outlived the last one: that it is alive, or when it ended.
struct ConfirmedLease {
  SandboxId sandbox = 0;
  int sequence = 0;     // Of the interval that the lease went on with.
  Period ran;           // The part of its time without a daemon in which the sandbox ran.
  Duration overtime{};  // How much of that came after its presumed end, and so has not been counted.
};

// The lease of a long-lived sandbox that did not outlive the last daemon.
struct EndedLease {
  WallTime at;
  double usd = 0;
};

struct RunRow {
  std::string id;
  SandboxId sandbox = 0;
  std::string template_name;
  std::string backend;
  Attribution payer;
  RunStatus status = RunStatus::ok;
  std::optional<int> exit_code;
  bool warm = false;
  WallTime finished;
  Duration wait{};
  Duration run{};
  double cost_usd = 0;
  PlacementReason placement = PlacementReason::pinned;
  std::string key_hash;
};

// An `Idempotency-Key`, written before the run's code is sent. A row without a `run_id` frees the key, because no code
// ran after all.
struct RunKeyRow {
  RunKey key;
  std::string run_id;
  WallTime at;
};

// A tool call, or a connection that was denied. It holds nothing of the arguments or the result.
struct AuditRow {
  WallTime at;
  std::string tenant;
  std::string key_id;
  std::string tool;
  std::string route;
  std::string outcome;
  Duration duration{};
  std::int64_t argument_bytes = 0;
  std::int64_t result_bytes = 0;
  std::string run_id;
  std::string destination;
};

// Rows that are committed together or not at all.
struct LedgerBatch {
  std::vector<SandboxRow> sandboxes;
  std::vector<CloudSandboxRow> cloud_sandboxes;
  std::vector<IntervalRow> intervals;
  std::vector<ConfirmedLease> confirmed_leases;
  std::vector<SandboxEnd> ends;
  std::vector<RunKeyRow> run_keys;
  std::vector<RunRow> runs;
  std::vector<AuditRow> audit;
  std::optional<WallTime> heartbeat;
  bool must_survive_power_cut = false;
};

}  // namespace sandfleet
