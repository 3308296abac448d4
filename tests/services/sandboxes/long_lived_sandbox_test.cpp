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
  void close_unadopted(SandboxId id) override { meter_.close(id, "lost"); }
  void retire(const Template& /*spec*/) override {}
  Task<> unprovision() override { co_return; }

 private:
  Meter& meter_;
  Backend& backend_;
};

// The files of every sandbox that is kept, until they are discarded.
class KeptFiles final : public SavedFiles {
 public:
  Task<Kept> keep(KeepRequest request) {
    names.insert(request.name);
    co_return Kept();
  }
  Task<bool> exist(std::string name) override {
    while (is_worker_away) co_await worker_came.wait();
    co_return names.contains(name);
  }
  void discard(const std::string& name) override { names.erase(name); }
  Task<KeptMemory> snapshot(std::string /*name*/, SnapshotOrder /*order*/) override {
    throw std::logic_error("unused");
  }
  Task<std::vector<std::int64_t>> measure(std::vector<std::string> /*names*/) override {
    throw std::logic_error("unused");
  }

  std::set<std::string> names;
  bool is_worker_away = false;
  Condition worker_came;
};

// The real service on the rig's scheduler. Each sandbox pays for 128 MiB of the host's 1 GiB, at 1/8 dollar a second.
class LongLivedSandboxes : public Rig {
 protected:
  void start_service(std::vector<std::string> backends = {"local"}) {
    Template spec = pool_of(1);
    spec.backends = std::move(backends);
    boot({spec});
    service_.emplace(SandboxSurroundings{loop_.get_executor(), clock_, *scheduler_, ledger_queue_, records_}, "d1",
                     lease_settings_);
  }

  void start_service_with_saved_files() {
    backend_.files = &files_;
    backend_.on_keep = [this](FakeGuest& /*guest*/, KeepRequest request) { return files_.keep(std::move(request)); };
    start_service();
  }

  // The record of a sandbox that an earlier daemon has just left, `age` after its start.
  [[nodiscard]] SandboxRecord record_of(const std::string& id, Duration age, Lifetime lifetime) {
    lifetime.longest_idle = lifetime.longest_pause = 1h;
    lifetime.last_moment = 60s;
    return {.identity = {.id = id, .number = ++last_number_, .started = clock_.wall_time() - age},
            .options = {.payer = {"acme"}, .pauses_on_expiry = lifetime.pauses_on_expiry},
            .spec = pool_of(1),
            .lifetime = lifetime};
  }

  [[nodiscard]] Shared find(const std::string& id) const { return service_->find(id, {.tenant = "acme"}); }

  // For a test that lets a sandbox go, whose interval stays open for the next daemon.
  void close_as_next_daemon() { meter_.close(first_guest().id, "lost"); }

  void TearDown() override {
    if (service_) service_->depart(Departure::end);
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
    return call(service_->create(std::move(options), {}, {}));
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

  LeaseSettings lease_settings_{.longest_idle = 20s, .longest_life = 60s, .longest_pause = 100s};
  KeptFiles files_;
  RecordQueue records_{commits_.get_executor(), clock_, file_.beside("sandboxes.db")};
  std::int64_t last_number_ = 0;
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

TEST_F(LongLivedSandboxes, KeepTheirTimeToLiveWhenTheDateIsStepped) {
  is_wall_time_steady_ = false;
  start_service();
  const Shared sandbox = create({.time_to_live = 10s});
  clock_.step_wall_time(1h);
  advance(2s);
  EXPECT_EQ(sandbox->expires(), clock_.wall_time() + 8s);
  advance(8s - 1ms);
  EXPECT_EQ(state_of(*sandbox), "running");
  advance(1ms);
  EXPECT_EQ(state_of(*sandbox), "expired");
}

TEST_F(LongLivedSandboxes, CannotBeExtendedPastTheirLongestLife) {
  lease_settings_.longest_idle = 1h;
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
  advance(99s);
  EXPECT_EQ(state_of(*sandbox), "paused");
  advance(1s);
  EXPECT_EQ(state_of(*sandbox), "idle");
}

TEST_F(LongLivedSandboxes, ArePausedWhenIdleAndResumedByTheirNextCall) {
  start_service();
  const Shared sandbox = create({.time_to_live = 50s});
  const WallTime expiry = sandbox->expires();
  advance(20s);
  EXPECT_TRUE(first_guest().is_frozen);
  advance(5s);
  EXPECT_TRUE(call(sandbox->begin_use({})));
  EXPECT_FALSE(first_guest().is_frozen);
  EXPECT_EQ(sandbox->expires(), expiry);
  EXPECT_EQ(sandbox->life_left(), 40s);
}

TEST_F(LongLivedSandboxes, AreNotIdleWhileACommandRuns) {
  lease_settings_.ends_when_idle = true;
  start_service();
  const Shared sandbox = create({.time_to_live = 60s});
  start_command(*sandbox, 30s);
  advance(25s);
  first_guest().exit(0);
  advance(19s);
  EXPECT_EQ(state_of(*sandbox), "running");
  advance(1s);
  EXPECT_EQ(state_of(*sandbox), "idle");
}

TEST_F(LongLivedSandboxes, DoNotCountAPauseTowardsTheirLongestLife) {
  start_service();
  const Shared sandbox = create({.time_to_live = 15s});
  advance(10s);
  ASSERT_TRUE(call(sandbox->pause()));
  advance(90s);
  ASSERT_TRUE(call(sandbox->resume(60s)));
  EXPECT_EQ(sandbox->expires(), clock_.wall_time() + 50s);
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

TEST_F(LongLivedSandboxes, AreSavedWhenTheirProcessesAreLostAndResumedOnANewLease) {
  start_service_with_saved_files();
  const Shared sandbox = create({.time_to_live = 50s});
  advance(8s);
  first_guest().die();
  advance(8s);
  EXPECT_THAT(call(sandbox->begin_use({})).error().detail, HasSubstr("its processes were lost"));
  ASSERT_TRUE(call(sandbox->resume(10s)));
  EXPECT_THAT(file_.rows("SELECT state FROM intervals WHERE tenant = 'acme' AND duration_us IS NULL"),
              ElementsAre("busy"))
      << "the next daemon would not adopt it";
  advance(8s);
  EXPECT_DOUBLE_EQ(sandbox->cost_usd(), 2);
}

TEST_F(LongLivedSandboxes, RunOnAfterARestartAndAcknowledgeNoMoreChanges) {
  start_service();
  const Shared sandbox = create({.time_to_live = 50s});
  service_->depart(Departure::restart);
  EXPECT_TRUE(first_guest().is_let_go);
  sandbox->set_time_to_live(5s);
  EXPECT_THROW(std::ignore = sandbox->commit(), Refused);
  EXPECT_EQ(call(sandbox->pause()).error().code, RefusalCode::draining);
  EXPECT_EQ(records_.read_all().sandboxes.at(0).lifetime.expires, 50s);
  close_as_next_daemon();
}

TEST_F(LongLivedSandboxes, ArePausedByAStopIfTheirFilesCannotBeSaved) {
  start_service();
  create({.time_to_live = 50s});
  service_->depart(Departure::stop);
  settle();
  EXPECT_TRUE(first_guest().is_frozen && first_guest().is_let_go);
  EXPECT_TRUE(records_.read_all().sandboxes.at(0).lifetime.is_paused());
  close_as_next_daemon();
}

TEST_F(LongLivedSandboxes, HoldUpNoStopWhileTheyWaitForAWorker) {
  start_service_with_saved_files();
  const Shared sandbox = create({.time_to_live = 50s});
  files_.is_worker_away = true;
  first_guest().die();
  settle();
  const Pending use(loop_.get_executor(), catching_refusal(sandbox->begin_use({})));
  const Pending resumed(loop_.get_executor(), catching_refusal(sandbox->resume(1s)));
  settle();
  service_->depart(Departure::restart);
  settle();
  EXPECT_TRUE(use.is_done() && resumed.is_done());
  files_.is_worker_away = false;
  files_.worker_came.notify();
}

TEST_F(LongLivedSandboxes, AreLetGoWhenTheServiceIsDestroyed) {
  host_.capacity.reserves_whole_limits = true;
  start_service();
  create({.time_to_live = 50s});
  service_.reset();
  EXPECT_EQ(pool().busy, 0);
  EXPECT_TRUE(first_guest().is_let_go);
  close_as_next_daemon();
}

TEST_F(LongLivedSandboxes, OfAnEarlierDaemonAreSavedOnlyIfTheyHadTimeLeftAndHaveFiles) {
  start_service_with_saved_files();
  std::vector records{record_of("in time", 30s, {.expires = 40s}), record_of("expired", 30s, {.expires = 20s}),
                      record_of("due to pause", 70s, {.pauses_on_expiry = true, .expires = 50s}),
                      record_of("too old", 70s, {.expires = 60s})};
  for (SandboxRecord& record : records) {
    record.lease = 1000 + record.identity.number;
    files_.names.insert(record.identity.id);
  }
  records.push_back(record_of("no files", 30s, {.pause = Lifetime::Pause::held}));
  service_->adopt(std::move(records), {}, files_.names);
  settle();
  EXPECT_THAT(files_.names, ElementsAre("due to pause", "in time"));
  EXPECT_EQ(service_->count(), 2);
  EXPECT_EQ(state_of(*find("in time")), "paused");
  EXPECT_EQ(find("due to pause")->life_left(), 10s);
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
