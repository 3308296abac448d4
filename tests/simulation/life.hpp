#pragma once

#include <boost/asio/io_context.hpp>

#include "scheduler/scheduler.hpp"
#include "scheduler/sites/cloud/cloud_site.hpp"
#include "scheduler/sites/host_site.hpp"
#include "services/runs/run_service.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "tests/simulation/fake_worker.hpp"
#include "tests/simulation/world.hpp"
#include "tests/support/fake_bases.hpp"

namespace sandfleet::test {

// One daemon from its start to its end: the real scheduler, services, accounts and ledger on the world's faulty
// backends. One that has crashed cannot be destroyed, as its coroutines would unwind, which a killed process does not
// do.
class Life final : public Clock {
 public:
  Life(World& world, int number);

  [[nodiscard]] bool is_over() const { return is_over_; }
  [[nodiscard]] bool is_doomed() const { return steps_left_.has_value(); }
  [[nodiscard]] bool is_stopping() const { return is_stopping_; }
  [[nodiscard]] bool is_serving() const { return !is_over_ && !has_departed_; }
  [[nodiscard]] bool takes_calls() const { return !is_over_ && takes_calls_; }
  [[nodiscard]] bool has_calls() const { return calls_ > 0; }
  [[nodiscard]] Instant began() const { return began_; }
  [[nodiscard]] int number() const { return number_; }

  // Runs all that is ready, with its commits.
  void settle();

  void submit(RunRequest run, Request& request);
  // Runs a client's call to the service of long-lived sandboxes. A stop waits for it, as the HTTP server does.
  void serve(Task<> call);
  [[nodiscard]] SandboxService& sandboxes() { return sandboxes_; }
  [[nodiscard]] std::vector<std::shared_ptr<LongLivedSandbox>> list_sandboxes() const;
  [[nodiscard]] std::stop_token cancellation() const { return giving_up_.get_token(); }
  [[nodiscard]] bool is_over_budget(const std::string& tenant) { return !scheduler_.tenants().check_budget(tenant); }
  void check_tenants();

  void lose_a_sandbox();
  void lose_the_worker();
  void set_ledger_broken(bool is_broken);
  // With `is_cut_short`, calls under way are cancelled and not waited for.
  void stop(Departure how, bool is_cut_short = false);

  // After so many more handlers, so that it can be in the middle of anything.
  void crash_after(int steps) { steps_left_ = steps; }

  [[nodiscard]] Instant now() const override { return world_.clock.now(); }
  [[nodiscard]] WallTime wall_time() const override { return world_.clock.wall_time(); }
  [[nodiscard]] std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) override;

 private:
  void misbehave(FakeBackend& backend);
  void note_start(SandboxId id);
  void run_program(FakeGuest& guest);
  void check_zygote(SandboxId id, const std::string& tenant);
  void adopt();
  void begin_command(FakeGuest& guest);
  void time_out_command(FakeGuest& guest);
  Task<> count_call(Task<> call);
  Task<> shut_down(bool is_cut_short);
  void crash();
  void end();

  World& world_;
  int number_;
  bool is_over_ = false;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
  bool has_departed_ = false;
  bool takes_calls_ = true;
  Departure departure_ = Departure::restart;
  int calls_ = 0;
  std::stop_source giving_up_;
  Instant began_ = now();
  bool was_budget_spent_ = false;  // That of the frugal tenant, by the ledger at this daemon's start.
  std::optional<int> steps_left_;
  std::optional<Instant> broken_since_;
  std::vector<std::unique_ptr<Alarm>> programs_;
  asio::io_context loop_;
  asio::io_context commits_;         // Running this one dry waits for the ledger's thread.
  asio::io_context record_commits_;  // The same for the records. In one loop, the two threads would race.
  FakeBackend local_;
  FakeWorkerLink worker_;
  RecordQueue records_;
  Records inherited_;
  std::unique_ptr<Ledger> ledger_;
  std::unique_ptr<LedgerQueue> ledger_queue_;
  std::unique_ptr<Meter> meter_;
  Budget budget_;
  FakeBackend rented_;
  FakeBases bases_;
  std::map<const FakeBase*, std::string> zygote_owners_;  // The first tenant that each zygote served.
  HostSite host_;
  CloudSite cloud_;
  Scheduler scheduler_;
  RunService runs_;
  SandboxService sandboxes_;
};

}  // namespace sandfleet::test
