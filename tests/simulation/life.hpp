#pragma once

#include <boost/asio/io_context.hpp>

#include "scheduler/scheduler.hpp"
#include "scheduler/sites/cloud/cloud_site.hpp"
#include "scheduler/sites/host_site.hpp"
#include "services/runs/run_service.hpp"
#include "tests/simulation/world.hpp"
#include "tests/support/fake_bases.hpp"

namespace sandfleet::test {

// One daemon from its start to its end: the real scheduler, accounts and ledger on the world's faulty backends.
// One that has crashed cannot be destroyed, as its coroutines would unwind, which a killed process does not do.
class Life final : public Clock {
 public:
  Life(World& world, int number);

  [[nodiscard]] bool is_over() const { return is_over_; }
  [[nodiscard]] bool is_doomed() const { return steps_left_.has_value(); }
  [[nodiscard]] bool is_stopping() const { return is_stopping_; }

  // Runs all that is ready, with its commits.
  void settle();

  void submit(RunRequest run, Request& request);
  void lose_a_sandbox();
  void set_ledger_broken(bool is_broken);
  void stop();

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
  Task<> shut_down();
  void crash();
  void end();

  World& world_;
  int number_;
  bool is_over_ = false;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
  std::optional<int> steps_left_;
  std::optional<Instant> broken_since_;
  std::vector<std::unique_ptr<Alarm>> programs_;
  asio::io_context loop_;
  asio::io_context commits_;  // Running this one dry waits for the ledger's thread.
  std::unique_ptr<Ledger> ledger_;
  std::unique_ptr<LedgerQueue> ledger_queue_;
  std::unique_ptr<Meter> meter_;
  Budget budget_;
  FakeBackend local_;
  FakeBackend rented_;
  FakeBases bases_;
  std::map<const FakeBase*, std::string> zygote_owners_;  // The first tenant that each zygote served.
  HostSite host_;
  CloudSite cloud_;
  Scheduler scheduler_;
  RunService runs_;
};

}  // namespace sandfleet::test
