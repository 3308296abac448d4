#include "tests/scheduler/rig.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

using Runs = Rig;

TEST_F(Runs, CarryTheRequestInAndTheResultOut) {
  boot({pool_of(1)});
  const Call& call = submit_request({.template_name = "python",
                                     .code = "a",
                                     .input = "typed",
                                     .env = {{"KEY", "value"}},
                                     .files = {{"data.csv", "1,2"}},
                                     .output_files = {"plot.png", "missing"}});
  FakeGuest& guest = guest_running("a");
  const ProcessSpec& program = guest.processes.at(0);
  EXPECT_THAT(program.argv, ElementsAre("python3", "main.py"));
  EXPECT_EQ(program.env.at("KEY"), "value");
  EXPECT_EQ(program.files.at(0).path, "data.csv");
  EXPECT_EQ(program.files.at(1).path, "main.py");
  EXPECT_EQ(guest.input, "typed");
  EXPECT_TRUE(guest.is_input_closed);

  guest.emit(Output{OutputStream::out, "printed"});
  guest.emit(Output{OutputStream::err, "warned"});
  settle();
  EXPECT_THAT(call.output, ElementsAre("printed", "warned")) << "output is passed on before the end";

  guest.files["plot.png"] = "pixels";
  finish("a");
  EXPECT_EQ(call.result().backend, "local");
  EXPECT_EQ(call.result().files.at(0).content.value(), "pixels");
  EXPECT_FALSE(call.result().files.at(1).content);
}

TEST_F(Runs, HaveTheStatusOfHowTheyEnded) {
  const struct {
    const char* behaviour;
    ProcessEvent end;
    bool is_out_of_memory;
    std::string_view status;
    std::optional<int> exit_code;
  } cases[] = {
      {"success", Exited{0}, false, "ok", 0},
      {"failure", Exited{3}, false, "error", 3},
      {"a program cannot fake running out of memory", Exited{137}, false, "error", 137},
      {"killed for its memory", Exited{137}, true, "out_of_memory", 137},
      {"it outlived a child that was killed", Exited{0}, true, "ok", 0},
      {"the whole sandbox was killed for its memory", SandboxLost{}, true, "out_of_memory", std::nullopt},
      {"lost", SandboxLost{}, false, "sandbox_lost", std::nullopt},
  };
  boot({pool_of(1)});
  for (const auto& [behaviour, end, is_out_of_memory, status, exit_code] : cases) {
    const Call& call = submit(behaviour);
    guest_running(behaviour).is_out_of_memory = is_out_of_memory;
    guest_running(behaviour).emit(end);
    advance(kMaintenanceTime);
    EXPECT_EQ(call.outcome(), status) << behaviour;
    EXPECT_EQ(call.result().exit_code, exit_code) << behaviour;
  }
  EXPECT_EQ(pool().failed_starts, 0) << "a program counted against its pool's health";
}

TEST_F(Runs, ThatDoNotFitTheTemplateUseNoSandbox) {
  boot({pool_of(1)});
  EXPECT_EQ(submit_request({.template_name = "cobol"}).outcome(), "unknown_template");
  EXPECT_THAT(submit_request({.template_name = "python", .timeout = 30s + 1us}).refusal().detail,
              HasSubstr("timeout_s"));
  EXPECT_THAT(submit_request({.template_name = "python", .files = {{"x"}, {"main.py"}}}).refusal().detail,
              HasSubstr("files[1].path"));
  EXPECT_EQ(pool().ready, 1);
}

TEST_F(Runs, AreRefusedWhenTheirFilesCannotBeWritten) {
  boot({pool_of(1)});
  const Call& call = submit("a");
  guest_running("a").emit(FilesRejected{"big.bin: No space left"});
  advance(kMaintenanceTime);
  EXPECT_EQ(call.outcome(), "files_rejected");
  EXPECT_THAT(call.refusal().detail, HasSubstr("big.bin"));
  EXPECT_TRUE(backend_.guests.front().is_destroyed);
}

TEST_F(Runs, TimeOutFromWhenTheyGetASandbox) {
  backend_.usual_start.time = 5s;
  boot({pool_of(0)});
  const Call& call = submit_request({.template_name = "python", .code = "a", .timeout = 2s});
  advance(7s - 1us);
  guest_running("a").emit(Output{OutputStream::out, "so far"});
  advance(1us);
  EXPECT_EQ(call.outcome(), "timeout");
  EXPECT_EQ(call.result().run, 2s);
  EXPECT_EQ(call.result().exit_code, std::nullopt);
  EXPECT_EQ(call.output[0], "so far");
}

TEST_F(Runs, CannotStallTheReadingOfFilesPastTheTemplatesTimeout) {
  boot({pool_of(1)});
  const Call& call = submit_request({.template_name = "python", .code = "a", .output_files = {"fifo"}});
  guest_running("a").stalls_reads = true;
  guest_running("a").exit(0);
  advance(30s);
  EXPECT_EQ(call.result().run, 30s);
  EXPECT_FALSE(call.result().files.at(0).content);
}

TEST_F(Runs, ShareOneAllowanceAmongTheirOutputFiles) {
  boot({pool_of(1)});
  const Call& call = submit_request({.template_name = "python", .code = "a", .output_files = {"most", "two", "one"}});
  guest_running("a").files = {{"most", std::string(kMaxOutputFileBytes - 1, 'x')}, {"two", "xx"}, {"one", "x"}};
  finish("a");
  EXPECT_TRUE(call.result().files.at(0).content);
  EXPECT_FALSE(call.result().files.at(1).content);
  EXPECT_TRUE(call.result().files.at(2).content);
}

TEST_F(Runs, KeepBothEndsOfTooMuchOutput) {
  Template spec = pool_of(1);
  spec.limits.output_bytes = 8;
  boot({spec});
  const Call& call = submit("a");
  guest_running("a").emit(Output{OutputStream::out, "head-dropped-tail"});
  finish("a");
  EXPECT_EQ(call.output[0], "headtail");
  EXPECT_EQ(call.result().gaps[0].offset, 4);
  EXPECT_EQ(call.result().gaps[0].bytes, 9);
}

TEST_F(Runs, AreKilledAndChargedWhenCancelled) {
  boot({pool_of(1)});
  Call& call = submit("a");
  advance(1s);
  call.cancel.request_stop();
  settle();
  EXPECT_THAT(running(), IsEmpty());
  EXPECT_THAT(file_.rows("SELECT status, run_us FROM runs"), ElementsAre("cancelled|1000000"));
}

TEST_F(Runs, MoveToAnotherSandboxIfTheCodeCannotHaveStarted) {
  backend_.next_starts = {{.is_dead_unnoticed = true}};
  boot({pool_of(2)});
  const Call& call = submit_request({.template_name = "python", .code = "a", .input = "typed"});
  EXPECT_EQ(guest_running("a").input, "typed");
  finish("a");
  EXPECT_EQ(call.outcome(), "ok");
  EXPECT_THAT(file_.rows("SELECT sandbox_id FROM runs"), ElementsAre("2"));
}

TEST_F(Runs, AreNeverRepeatedIfTheCodeMayHaveStarted) {
  boot({pool_of(2)});
  const Call& call = submit("a");
  guest_running("a").die();
  advance(kMaintenanceTime);
  EXPECT_EQ(call.outcome(), "sandbox_lost");
  EXPECT_THAT(running(), IsEmpty());
}

TEST_F(Runs, GetPastAWholePoolThatIsDead) {
  backend_.next_starts.assign(8, {.is_dead_unnoticed = true});
  boot({pool_of(8)});
  const Call& call = submit("a");
  advance(kMaintenanceTime);  // The dead ones fill the host until they are torn down.
  finish("a");
  EXPECT_EQ(call.outcome(), "ok");
}

TEST_F(Runs, GiveUpWhenEverySandboxIsDead) {
  backend_.usual_start = {.time = 1ms, .is_dead_unnoticed = true};
  boot({pool_of(0)});
  const Call& call = submit("a");
  advance(1s);
  EXPECT_EQ(call.outcome(), "start_failed");
  EXPECT_EQ(backend_.guests.size(), 3U);
}

using Metering = Rig;

TEST_F(Metering, RecordsEachStateWithItsTimeRateAndPayer) {
  backend_.usual_start.time = 2s;
  backend_.teardown_time = 1s;
  backend_.idle_bytes = 4 * kMiB;
  boot({pool_of(1)});
  advance(5s);
  const Call& call =
      submit_request({.template_name = "python", .code = "a", .payer = {"acme", "search", {{"job", "7"}}}});
  advance(4s);
  finish("a");
  advance(2s);

  // The host's 1,024 MiB cost a dollar a second. Stopping includes the millisecond by which teardown is put off.
  EXPECT_THAT(file_.rows("SELECT state, duration_us / 1000, usd_per_second * 1024, tenant, tool, labels "
                         "FROM intervals WHERE sandbox_id = 1 ORDER BY sequence"),
              ElementsAre("starting|2000|8.0|null|null|null", "idle|3000|4.0|null|null|null",
                          R"(busy|4000|128.0|acme|search|{"job":"7"})", "stopping|1001|128.0|null|null|null"));
  EXPECT_DOUBLE_EQ(call.result().cost_usd, 0.5);
  EXPECT_THAT(file_.rows("SELECT tenant, warm, run_us, cost_usd FROM runs"), ElementsAre("acme|1|4000000|0.5"));
}

TEST_F(Metering, CommitsASandboxBeforeItIsCreated) {
  std::vector<std::string> known;
  backend_.on_start = [&](SandboxId id) {
    known.push_back(file_.rows("SELECT count(*) FROM sandboxes WHERE id = " + std::to_string(id)).at(0));
  };
  boot({pool_of(2)});
  backend_.on_start = nullptr;
  EXPECT_THAT(known, ElementsAre("1", "1"));
}

TEST_F(Metering, CommitsARunBeforeItIsAnswered) {
  boot({pool_of(1)});
  const Call& call = submit("a");
  guest_running("a").exit(0);
  settle_without_commits();
  EXPECT_EQ(call.outcome(), "pending");
  settle();
  EXPECT_THAT(file_.rows("SELECT id FROM runs"), ElementsAre(call.result().id));
}

TEST_F(Metering, ShowsALongRunAsBusyWithinAHeartbeat) {
  boot({pool_of(1)});
  advance(Meter::kHeartbeat);
  submit("a");
  advance(Meter::kHeartbeat);
  EXPECT_THAT(file_.rows("SELECT state FROM intervals WHERE sandbox_id = 1 AND duration_us IS NULL"),
              ElementsAre("busy"));
  EXPECT_THAT(file_.rows("SELECT heartbeat_us FROM sessions"),
              ElementsAre(std::to_string(clock_.wall_time().time_since_epoch().count())));
}

TEST_F(Metering, IgnoresAChangeOfDate) {
  is_wall_time_steady_ = false;
  boot({pool_of(1)});
  const Call& call = submit("a");
  clock_.step_wall_time(-1h);
  advance(2s);
  finish("a");
  EXPECT_EQ(call.result().run, 2s);
}

TEST_F(Metering, RefusesRunsWhileTheLedgerFailsAndLosesNoRow) {
  boot({pool_of(2)});
  const Call& caught = submit("a");
  file_.break_writes();
  finish("a");
  EXPECT_EQ(caught.outcome(), "ledger_unavailable");
  EXPECT_THAT(caught.refusal().detail, HasSubstr("the code ran"));
  EXPECT_THAT(scheduler_->unready_reason(), Optional(HasSubstr(LedgerFile::kFault)));
  EXPECT_EQ(submit("b").outcome(), "ledger_unavailable");
  advance(5s);
  EXPECT_EQ(backend_.start_times.size(), 2U) << "a sandbox was created unrecorded";

  file_.repair();
  advance(2 * Meter::kHeartbeat);
  EXPECT_EQ(scheduler_->unready_reason(), std::nullopt);
  EXPECT_EQ(pool().ready, 2);
  EXPECT_THAT(file_.rows("SELECT status FROM runs"), ElementsAre("ok"));
}

TEST_F(Metering, CreatesNoSandboxWhoseRowFailed) {
  boot({pool_of(0)});
  file_.break_writes();
  EXPECT_EQ(submit("a").outcome(), "ledger_unavailable");
  EXPECT_THAT(backend_.start_times, IsEmpty());
  EXPECT_EQ(pool().failed_starts, 0);

  file_.repair();
  advance(Meter::kHeartbeat);
  EXPECT_THAT(file_.rows("SELECT end_reason FROM sandboxes"), ElementsAre("never_created"));
}

}  // namespace
}  // namespace sandfleet::test
