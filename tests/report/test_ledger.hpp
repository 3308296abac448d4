#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/spend/spend.hpp"
#include "store/ledger.hpp"
#include "tests/support/ledger_file.hpp"

namespace sandfleet::test {

// Parses any form that Calendar::parse takes, in UTC.
[[nodiscard]] WallTime at(const std::string& time);

// The life of a sandbox that is idle and then serves one run.
struct SandboxLife {
  WallTime start;
  Duration idle{};
  std::optional<Duration> busy;  // Nothing if the run is still going on.
  Attribution payer;
  std::string template_name = "python";
  std::string backend = "local";
  double usd_per_second = 0.0001;
};

// A real ledger in a temporary file, written as a daemon would write it. A test owns it, or derives its fixture from
// it.
class TestLedger {
 public:
  void start_daemon(WallTime now, LedgerSettings settings = {}, const Survivors& survivors = {});
  void record(const SandboxLife& life);

  // Writes a heartbeat, and does all the rolling up and deleting that is then due.
  void maintain(WallTime now);
  void beat(WallTime now);

  [[nodiscard]] SpendReport report(const SpendRequest& request, std::optional<WallTime> live_until = {}) const;

  LedgerFile file;

 private:
  std::unique_ptr<Ledger> ledger_;
  SandboxId next_id_ = 0;
};

// The group with these values, where "" stands for none. Throws if there is no such group.
[[nodiscard]] const Spend& group_of(const SpendReport& report, const std::vector<std::string>& values);

[[nodiscard]] inline Duration busy_time(const Spend& spend) { return spend.usage.in(SandboxState::busy).time; }

}  // namespace sandfleet::test
