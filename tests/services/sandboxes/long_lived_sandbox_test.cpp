#include <csignal>

#include "services/sandboxes/sandbox_service.hpp"
#include "tests/scheduler/rig.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Shared = std::shared_ptr<LongLivedSandbox>;

template <typename T>
Task<OrRefusal<T>> catching_refusal(Task<T> task) {
  try {
    co_return co_await std::move(task);
  } catch (const Refused& refused) {
    co_return tl::make_unexpected(refused.refusal());
  }
}

// A kind of site that the scheduler has never heard of: room for four sandboxes, and no way to pause one.
class OtherSite final : public Site {
 public:
  OtherSite(Meter& meter, Backend& backend)
      : Site({.billing = Billing::node_share, .capacity_setting = "other.size"}), meter_(meter), backend_(backend) {}

  [[nodiscard]] bool has_backend(std::string_view name) const override { return name == "other"; }
  [[nodiscard]] Load capacity() const override { return {4, kGiB}; }
  [[nodiscard]] Footprint footprint(const Template& /*spec*/, std::optional<std::int64_t> /*bytes*/) const override {
    return {kMiB, kMiB, 1};
  }
  [[nodiscard]] double usd_per_second(SandboxId /*id*/, std::int64_t /*bytes*/) const override { return 1; }
  std::optional<SandboxId> open(const Template& spec, std::int64_t /*bytes*/) override { return meter_.open(spec, 1); }
  Task<> close(SandboxId id, const char* reason) override {
    meter_.close(id, reason);
    co_return;
  }
  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& /*spec*/) const override { return {}; }
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    return backend_.provision(spec, stop);
  }
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    return backend_.start(id, spec, stop);
  }
  void retire(const Template& /*spec*/) override {}
  Task<> unprovision() override { co_return; }

 private:
  Meter& meter_;
  Backend& backend_;
};

// The real service on the rig's scheduler. Each sandbox pays for 128 MiB of the host's 1 GiB, at 1/8 dollar a second.
class LongLivedSandboxes : public Rig {
 protected:
  void start_service(std::vector<std::string> backends = {"local"}) {
    Template spec = pool_of(1);
    spec.backends = std::move(backends);
    boot({spec});
    service_.emplace(loop_.get_executor(), clock_, *scheduler_, ledger_queue_, "d1", lease_settings_);
  }

  void TearDown() override {
    if (service_) service_->end_all();
    Rig::TearDown();
  }

  // Runs a call that needs no time to pass.
  template <typename T>
  OrRefusal<T> call(Task<T> task) {
    const Pending<OrRefusal<T>> pending(loop_.get_executor(), catching_refusal(std::move(task)));
    settle();
    return std::move(pending.get());
  }

  OrRefusal<Shared> try_create(SandboxOptions options = {}) {
    options.template_name = "python";
    if (options.payer.tenant.empty()) options.payer.tenant = "acme";
    return call(service_->create(std::move(options), {}));
  }

  Shared create(SandboxOptions options = {}) { return try_create(std::move(options)).value(); }

  std::shared_ptr<Command> start_command(LongLivedSandbox& sandbox, Duration timeout) {
    return call(sandbox.commands().start({.argv = {"make"}, .timeout = timeout}, "", false, {})).value();
  }

  // The first sandbox that was started, which the first `create` gets.
  FakeGuest& first_guest() { return backend_.guests.front(); }

  static std::string_view state_of(const LongLivedSandbox& sandbox) {
    if (sandbox.ending()) return name_of(sandbox.ending()->reason);
    return sandbox.is_paused() ? "paused" : "running";
  }

  LeaseSettings lease_settings_{.longest_idle = 20s, .longest_life = 60s};
  std::optional<SandboxService> service_;
};

TEST_F(LongLivedSandboxes, LastExactlyUntilTheirExpiry) {
  start_service();
  const Shared sandbox = create({.time_to_live = 10s});
  advance(10s - 1ms);
  EXPECT_EQ(state_of(*sandbox), "running");
  advance(1ms);
  EXPECT_EQ(state_of(*sandbox), "expired");
  EXPECT_TRUE(first_guest().is_dead);
  EXPECT_EQ(service_->count(), 0);
}

TEST_F(LongLivedSandboxes, CannotBeExtendedPastTheirLongestLife) {
  start_service();
  const Shared sandbox = create({.time_to_live = 50s});
  advance(40s);
  sandbox->set_time_to_live(50s);
  EXPECT_EQ(sandbox->expires(), sandbox->identity().started + 60s);
  advance(20s);
  EXPECT_EQ(state_of(*sandbox), "max_life");
}

TEST_F(LongLivedSandboxes, RefuseUseWhilePausedAndEndWhenLeftThatWay) {
  start_service();
  const Shared sandbox = create({.time_to_live = 5s});
  EXPECT_TRUE(call(sandbox->pause()).value());
  EXPECT_FALSE(call(sandbox->pause()).value());
  EXPECT_TRUE(first_guest().is_frozen);
  EXPECT_EQ(call(sandbox->begin_use({})).error().code, RefusalCode::sandbox_paused);
  advance(19s);
  EXPECT_EQ(state_of(*sandbox), "paused");
  advance(1s);
  EXPECT_EQ(state_of(*sandbox), "idle");
}

TEST_F(LongLivedSandboxes, CanPauseOnExpiryAndResumeOnUse) {
  start_service();
  const Shared sandbox = create({.time_to_live = 5s, .pauses_on_expiry = true, .resumes_on_use = true});
  advance(40s);
  EXPECT_EQ(state_of(*sandbox), "paused");
  EXPECT_TRUE(call(sandbox->begin_use({})));
  EXPECT_EQ(state_of(*sandbox), "running");
  EXPECT_FALSE(first_guest().is_frozen);
}

TEST_F(LongLivedSandboxes, CostWhatTheLedgerRecordsForEachState) {
  start_service();
  const Shared sandbox = create({.time_to_live = 30s});
  advance(2s);
  ASSERT_TRUE(call(sandbox->pause()));
  advance(4s);
  ASSERT_TRUE(call(sandbox->resume(0s)));
  advance(2s);
  sandbox->end(EndReason::deleted);
  advance(1s);
  EXPECT_DOUBLE_EQ(sandbox->cost_usd(), 1);
  EXPECT_THAT(file_.rows("SELECT state || ' ' || duration_us FROM intervals WHERE tenant = 'acme' ORDER BY sequence"),
              ElementsAre("busy 2000000", "paused 4000000", "busy 2000000"));
}

TEST_F(LongLivedSandboxes, DoNotCountAPauseAgainstACommandsTimeout) {
  start_service();
  const Shared sandbox = create({.time_to_live = 50s});
  const std::shared_ptr<Command> command = start_command(*sandbox, 3s);
  advance(2s);
  ASSERT_TRUE(call(sandbox->pause()));
  advance(10s);
  ASSERT_TRUE(call(sandbox->resume(0s)));
  advance(900ms);
  EXPECT_THAT(first_guest().signals, IsEmpty());
  advance(200ms);
  EXPECT_THAT(first_guest().signals, ElementsAre(SIGKILL));
  first_guest().exit(128 + SIGKILL);
  settle();
  EXPECT_EQ(command->end().value_or(CommandEnd()).status, RunStatus::timeout);
}

TEST_F(LongLivedSandboxes, EndTheirCommandsWhenLostAndAreThenFreed) {
  start_service();
  Shared sandbox = create({.time_to_live = 50s});
  const std::shared_ptr<Command> command = start_command(*sandbox, 3s);
  const std::weak_ptr<LongLivedSandbox> weak = sandbox;
  const std::string id = std::exchange(sandbox, nullptr)->identity().id;
  first_guest().die();
  settle();
  EXPECT_TRUE(command->end());
  EXPECT_TRUE(weak.expired());
  EXPECT_THAT([&] { return service_->find(id, {.tenant = "acme"}); },
              testing::ThrowsMessage<Refused>(HasSubstr("end_reason: lost")));
}

TEST_F(LongLivedSandboxes, OutliveTheDaemonsStopOnlyWhileInUse) {
  start_service();
  const Shared sandbox = create({.time_to_live = 50s});
  LongLivedSandbox::InUse in_use = call(sandbox->begin_use({})).value();
  service_->end_each_when_unused();
  advance(1s);
  EXPECT_EQ(state_of(*sandbox), "running");
  in_use.reset();
  settle();
  EXPECT_EQ(state_of(*sandbox), "shutdown");
}

TEST_F(LongLivedSandboxes, GiveUpTheirLeaseWhenTheServiceIsDestroyed) {
  host_.capacity.reserves_whole_limits = true;
  start_service();
  create({.time_to_live = 50s});
  service_.reset();
  EXPECT_EQ(pool().busy, 0);
}

TEST_F(LongLivedSandboxes, AreCreatedOnceForEachTenantAndKey) {
  start_service();
  const Shared first = create({.time_to_live = 50s, .idempotency_key = "k"});
  EXPECT_EQ(create({.time_to_live = 50s, .idempotency_key = "k"}), first);
  EXPECT_NE(create({.payer = {"other"}, .time_to_live = 50s, .idempotency_key = "k"}), first);
}

TEST_F(LongLivedSandboxes, LeaveRoomForRunsAndGiveTheirShareBack) {
  start_service();
  std::vector<Shared> all(6);
  for (Shared& sandbox : all) sandbox = create({.time_to_live = 50s});
  const Refusal refusal = try_create({.time_to_live = 50s}).error();
  EXPECT_EQ(refusal.code, RefusalCode::limit_reached);
  EXPECT_THAT(refusal.detail, HasSubstr("6. Each counts for 128 MiB: see leases.max_share and host.overcommit"));

  submit("a run");
  EXPECT_THAT(running(), ElementsAre("a run"));
  finish("a run");

  all.front()->end(EndReason::deleted);
  advance(kMaintenanceTime);
  EXPECT_TRUE(try_create({.time_to_live = 50s}));
}

TEST_F(LongLivedSandboxes, GiveTheirShareBackWhenRefusedAfterTakingIt) {
  settings_.tenants.named["acme"].templates.emplace();
  start_service();
  for (int attempt = 0; attempt < 10; ++attempt)
    EXPECT_EQ(try_create({.time_to_live = 50s}).error().code, RefusalCode::forbidden);
}

TEST_F(LongLivedSandboxes, GoByWhatASiteSaysItCanDo) {
  second_site_ = std::make_unique<OtherSite>(meter_, backend_);
  start_service({"other", "local"});

  const Shared pausing = create({.time_to_live = 50s, .pauses_on_expiry = true});
  EXPECT_EQ(pausing->spec().backend, "local");
  EXPECT_EQ(pausing->identity().placement, PlacementReason::pinned);

  for (int count = 0; count < 3; ++count) EXPECT_EQ(create({.time_to_live = 50s})->spec().backend, "other");
  const Shared overflow = create({.time_to_live = 50s});
  EXPECT_EQ(overflow->spec().backend, "local");
  EXPECT_EQ(overflow->identity().placement, PlacementReason::overflow);
}

TEST_F(LongLivedSandboxes, AreRefusedInTheWordsOfTheirSite) {
  second_site_ = std::make_unique<OtherSite>(meter_, backend_);
  start_service({"other"});
  EXPECT_THAT(try_create({.time_to_live = 50s, .pauses_on_expiry = true}).error().detail, HasSubstr("only local can"));
  for (int count = 0; count < 3; ++count) create({.time_to_live = 50s});
  EXPECT_THAT(try_create({.time_to_live = 50s}).error().detail, HasSubstr("other.size"));
}

}  // namespace
}  // namespace sandfleet::test
