#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "api/ports/sandbox_domain.hpp"
#include "core/calendar.hpp"
#include "cost_model/plan_terms.hpp"

namespace sandfleet {

class Budget;
class BuildService;
class Clock;
class SandboxService;
class LedgerQueue;
class RunService;
class Scheduler;
class SnapshotStore;
class ToolService;
class VolumeStore;

struct ReloadStatus {
  int count = 0;                     // How many reloads of the config took effect.
  std::optional<std::string> error;  // Why the last reload failed, if it did.
};

// The parts of the daemon that the routes call. The daemon owns them, and they outlive the routes.
struct Services {
  Clock& clock;
  Scheduler& scheduler;
  RunService& runs;
  SandboxService& sandboxes;
  SnapshotStore& snapshots;
  BuildService& builds;
  VolumeStore& volumes;
  ToolService& tools;
  LedgerQueue& ledger;
  std::string ledger_path;
  Calendar calendar;
  Catalogue prices;
  const ReloadStatus& reloads;
  const Budget& budget;
  std::stop_token drain_cut_short;  // Stops when the daemon no longer waits for its requests.
  std::string name;
  PlanTerms comparison;                         // For break-even, when no template may use a cloud.
  const std::vector<std::string>& mcp_origins;  // The web pages, besides those on loopback, that may use /mcp.
  SandboxDomain sandbox_domain;
  bool has_tls = false;
};

}  // namespace sandfleet
