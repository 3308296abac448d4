#pragma once

#include <gmock/gmock.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <list>
#include <optional>

#include "scheduler/scheduler.hpp"
#include "scheduler/sites/host_site.hpp"
#include "services/runs/run_service.hpp"
#include "tests/support/fake_backend.hpp"
#include "tests/support/fake_bases.hpp"
#include "tests/support/ledger_file.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/pending.hpp"

namespace sandfleet::test {

// A run as its client sees it.
struct Call {
  [[nodiscard]] bool is_answered() const { return answer->is_done(); }
  [[nodiscard]] const RunResult& result() const { return answer->get().value(); }
  [[nodiscard]] const Refusal& refusal() const;

  // "pending", or the name of the result's status or of the refusal's code.
  [[nodiscard]] std::string_view outcome() const;

  std::stop_source cancel;
  std::array<std::string, 2> output;
  std::optional<Pending<OrRefusal<RunResult>>> answer;
};

// The real scheduler, runs and meter on a real ledger, with a fake backend and a manual clock. Every test ends with a
// drain, and with a check that no sandbox is left or was used twice and that the ledger accounts for each.
class Rig : public testing::Test {
 public:
  ~Rig() override;

 protected:
  // Long enough for the refill and teardown that follow a run.
  static constexpr Duration kMaintenanceTime = std::chrono::milliseconds(20);

  // Its pool has a fixed size, so that no test depends on the sizing policy.
  [[nodiscard]] static Template pool_of(int warm, std::string name = "python");

  Rig();
  void TearDown() override;

  // Set up `host_`, `settings_` and `backend_` first.
  void boot(const std::vector<Template>& templates);

  Call& submit_request(RunRequest request);
  Call& submit(std::string code) { return submit_request({.template_name = "python", .code = std::move(code)}); }

  void advance(Duration time) { clock_.advance(time); }
  void settle() { clock_.advance({}); }

  // Runs what is ready, but holds back the news that a commit has completed.
  void settle_without_commits();

  Pending<bool>& drain();

  // The code of each run that is running, and the sandbox of one.
  [[nodiscard]] std::vector<std::string> running() const;
  [[nodiscard]] FakeGuest& guest_running(std::string_view code);

  // Makes that run exit with 0, and lets the maintenance happen.
  void finish(std::string_view code);

  [[nodiscard]] PoolStatus pool(std::size_t index = 0) const { return scheduler_->pools().at(index); }

  // The ledger's queue has a loop of its own, as running that loop dry is the way to wait for the ledger's thread.
  asio::io_context loop_;
  asio::io_context commits_;
  ManualClock clock_;
  LedgerFile file_;
  Ledger ledger_;
  LedgerQueue ledger_queue_;
  Meter meter_;
  FakeBackend backend_;
  FakeBases bases_{loop_.get_executor(), clock_, backend_};
  bool has_bases_ = false;  // Whether the sandboxes of `backend_` are built by `bases_`.
  HostSettings host_;
  std::optional<HostSite> site_;
  std::unique_ptr<Site> second_site_;  // Set it before `boot`, if the test needs one.
  SchedulerSettings settings_;
  std::optional<Scheduler> scheduler_;
  bool is_wall_time_steady_ = true;

 private:
  void run_ready_work();
  void check_ledger() const;

  std::optional<RunService> runs_;
  std::list<Call> calls_;
  std::optional<Pending<bool>> drained_;
};

}  // namespace sandfleet::test
