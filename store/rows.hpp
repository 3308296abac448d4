#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/outcome.hpp"
#include "core/sandbox.hpp"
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

struct SandboxEnd {
  SandboxId id = 0;
  WallTime ended;
  std::string reason;
};

// Writing one again replaces it, which is how an open interval is closed.
struct IntervalRow {
  SandboxId sandbox = 0;
  int sequence = 0;
  SandboxState state = SandboxState::starting;
  WallTime start;
  std::optional<Duration> duration;
  double usd_per_second = 0;
  Attribution payer;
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
};

// Committed whole or not at all.
struct LedgerBatch {
  std::vector<SandboxRow> sandboxes;
  std::vector<IntervalRow> intervals;
  std::vector<SandboxEnd> ends;
  std::vector<RunRow> runs;
  std::optional<WallTime> heartbeat;
};

}  // namespace sandfleet
