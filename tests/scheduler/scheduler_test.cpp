#include <random>

#include "tests/scheduler/rig.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

FakeStart failing_start() { return {.failure = StartFailure{"no more namespaces"}}; }

using Pools = Rig;

TEST_F(Pools, AreReadyOnlyOnceFilled) {
  backend_.usual_start.time = 3s;
  boot({pool_of(2)});
  advance(3s - 1us);
  EXPECT_EQ(pool().starting, 2);
  EXPECT_THAT(scheduler_->unready_reason(), Optional(HasSubstr("filling")));

  advance(1us);
  EXPECT_EQ(pool().ready, 2);
  EXPECT_EQ(backend_.start_times.size(), 2U) << "a slow start was ordered again";
  EXPECT_EQ(scheduler_->unready_reason(), std::nullopt);
}

TEST_F(Pools, ServeAHitAtOnceAndRefillOffItsPath) {
  backend_.usual_start.time = 1s;
  boot({pool_of(1)});
  advance(1s);
  const Call& call = submit("a");
  EXPECT_THAT(running(), ElementsAre("a"));
  EXPECT_EQ(pool().starting, 0);

  finish("a");
  EXPECT_TRUE(call.result().warm);
  EXPECT_EQ(call.result().wait, 0s);
  EXPECT_TRUE(backend_.guests.front().is_destroyed);
  EXPECT_EQ(pool().starting, 1);
}

TEST_F(Pools, StartASandboxForAMiss) {
  backend_.usual_start.time = 2s;
  boot({pool_of(0)});
  const Call& call = submit("a");
  advance(2s);
  finish("a");
  EXPECT_FALSE(call.result().warm);
  EXPECT_EQ(call.result().wait, 2s);
}

TEST_F(Pools, ReplaceAnIdleSandboxThatDies) {
  boot({pool_of(1)});
  backend_.guests.front().die();
  advance(kMaintenanceTime);
  EXPECT_EQ(pool().ready, 1);
  EXPECT_EQ(pool().failed_starts, 0);
  EXPECT_THAT(file_.rows("SELECT end_reason FROM sandboxes ORDER BY id"), ElementsAre("lost", "null"));
}

TEST_F(Pools, OfferASandboxOnlyAfterItsPrepareCommand) {
  Template spec = pool_of(1);
  spec.prepare = {"make", "cache"};
  boot({spec});
  FakeGuest& first = backend_.guests.at(0);
  first.emit(Output{OutputStream::err, "no rule\n"});
  first.exit(2);
  settle();
  EXPECT_TRUE(first.is_destroyed);
  EXPECT_THAT(pool().failure.value().cause, HasSubstr("exited with 2. no rule"));

  advance(1s);
  EXPECT_EQ(backend_.guests.at(1).processes.at(0).argv, spec.prepare);
  EXPECT_EQ(pool().ready, 0);
  backend_.guests.at(1).exit(0);
  settle();
  EXPECT_EQ(pool().ready, 1);
}

class OneSlot : public Rig {
 protected:
  OneSlot() { host_.capacity.total.sandboxes = 1; }

  Call& submit_of_size(std::string code, std::int64_t bytes) {
    return submit_request({.template_name = "python", .code = std::move(code), .size_bytes = bytes});
  }
};

TEST_F(OneSlot, ServesInOrderOfArrivalAcrossTemplates) {
  boot({pool_of(1, "python"), pool_of(1, "shell")});
  submit_request({.template_name = "shell", .code = "a"});
  submit_request({.template_name = "python", .code = "b"});
  submit_request({.template_name = "shell", .code = "c"});
  submit_request({.template_name = "shell", .code = "d"});
  submit_request({.template_name = "python", .code = "e"});
  for (const char* code : {"a", "b", "c", "d", "e"}) {
    ASSERT_THAT(running(), ElementsAre(code));
    finish(code);
  }
  EXPECT_EQ(backend_.most_alive, 1);
}

TEST_F(OneSlot, CountsASandboxUntilItIsGone) {
  backend_.teardown_time = 5s;
  boot({pool_of(1)});
  const Call& first = submit("a");
  submit("b");
  finish("a");
  EXPECT_EQ(first.outcome(), "ok") << "the reply waited for the teardown";
  EXPECT_EQ(pool().stopping, 1);
  EXPECT_THAT(running(), IsEmpty());
  advance(5s);
  EXPECT_THAT(running(), ElementsAre("b"));
}

TEST_F(OneSlot, BoundsTheQueuesLength) {
  settings_.queue.length = 2;
  boot({pool_of(1)});
  for (const char* code : {"a", "b", "c"}) EXPECT_EQ(submit(code).outcome(), "pending");
  const Call& extra = submit("d");
  EXPECT_EQ(extra.outcome(), "queue_full");
  EXPECT_THAT(extra.refusal().detail, HasSubstr("queue.max_length"));
  EXPECT_GT(extra.refusal().retry_after_s, 0);

  finish("a");
  EXPECT_EQ(submit("e").outcome(), "pending");
}

TEST_F(OneSlot, BoundsTheQueuesBytes) {
  settings_.queue.bytes = 100;
  boot({pool_of(1)});
  submit_of_size("larger than the queue, but it need not wait", 1000);
  EXPECT_EQ(running().size(), 1U);

  EXPECT_EQ(submit_of_size("b", 60).outcome(), "pending");
  const Call& extra = submit_of_size("c", 41);
  EXPECT_EQ(extra.outcome(), "queue_full");
  EXPECT_THAT(extra.refusal().detail, HasSubstr("queue.max_mib"));
  EXPECT_EQ(submit_of_size("d", 40).outcome(), "pending");
}

TEST_F(OneSlot, BoundsEachRunsWait) {
  settings_.queue.wait = 2500ms;
  boot({pool_of(1)});
  submit("a");
  const Call& early = submit("b");
  advance(100ms);
  const Call& late = submit("c");

  advance(2400ms - 1us);
  EXPECT_EQ(early.outcome(), "pending");
  advance(1us);
  EXPECT_EQ(early.outcome(), "queue_timeout");
  EXPECT_THAT(early.refusal().detail, HasSubstr("queue.max_wait_s"));
  EXPECT_EQ(late.outcome(), "pending");
  advance(100ms);
  EXPECT_EQ(late.outcome(), "queue_timeout");
}

TEST_F(OneSlot, GivesUpThePlaceOfACancelledRun) {
  settings_.queue = {.length = 2, .bytes = 100};
  boot({pool_of(1)});
  submit("a");
  Call& cancelled = submit_of_size("b", 100);
  submit("c");
  cancelled.cancel.request_stop();
  settle();
  EXPECT_EQ(cancelled.refusal().code, RefusalCode::cancelled);
  EXPECT_EQ(submit_of_size("d", 100).outcome(), "pending");
  finish("a");
  EXPECT_THAT(running(), ElementsAre("c"));
}

using HostMemory = Rig;

TEST_F(HostMemory, CountsALeaseAtItsLimitOverTheOvercommit) {
  host_.capacity.total.bytes = 300 * kMiB;
  boot({pool_of(10)});
  EXPECT_EQ(pool().ready, 10) << "idle sandboxes count at their measured size";
  for (const char* code : {"a", "b", "c"}) submit(code);
  advance(1s);
  EXPECT_THAT(running(), ElementsAre("a", "b"));
  finish("a");
  EXPECT_THAT(running(), ElementsAre("b", "c"));
}

using Starts = Rig;

TEST_F(Starts, OneFailureOnlyDelaysARun) {
  backend_.next_starts = {failing_start()};
  boot({pool_of(0)});
  submit("a");
  advance(1s);
  EXPECT_THAT(running(), ElementsAre("a"));
  EXPECT_EQ(pool().failed_starts, 1);
  EXPECT_THAT(file_.rows("SELECT end_reason FROM sandboxes ORDER BY id"), ElementsAre("start_failed", "null"));
}

TEST_F(Starts, BackOffOneAtATimeAndRecover) {
  backend_.usual_start = failing_start();
  boot({pool_of(3)});
  advance(1s);
  std::vector<Duration> times;
  times.reserve(backend_.start_times.size());
  for (const Instant time : backend_.start_times) times.push_back(time - backend_.start_times.front());
  EXPECT_THAT(times, ElementsAre(0ms, 0ms, 0ms, 50ms, 150ms, 350ms, 750ms));
  EXPECT_EQ(scheduler_->unready_reason(), std::nullopt) << "a failing pool has reported";

  backend_.usual_start = {};
  advance(1s);
  EXPECT_EQ(pool().ready, 3);
  EXPECT_FALSE(pool().failure);
}

TEST_F(Starts, PersistentFailureIsToldToRuns) {
  backend_.usual_start = failing_start();
  boot({pool_of(0)});
  const Call& waiting = submit("a");
  advance(200ms);
  EXPECT_EQ(waiting.outcome(), "start_failed");
  EXPECT_THAT(waiting.refusal().detail, HasSubstr("no more namespaces"));
  EXPECT_GT(waiting.refusal().retry_after_s, 0);
  EXPECT_EQ(submit("b").outcome(), "start_failed");

  // No pool is being refilled, so only a run can find out that the fault is over.
  backend_.usual_start = {};
  advance(1s);
  submit("c");
  EXPECT_THAT(running(), ElementsAre("c"));
}

TEST_F(Starts, OneThatNeverAnswersIsGivenUp) {
  Template spec = pool_of(1);
  spec.start_timeout = 5s;
  backend_.next_starts = {{.time = FakeStart::kNever}};
  boot({spec});
  submit("a");
  advance(5s);
  EXPECT_THAT(pool().failure.value().cause, HasSubstr("start_timeout_s"));
  advance(1s);
  EXPECT_THAT(running(), ElementsAre("a"));
}

TEST_F(Starts, ARunTakesWhicheverIsReadyFirst) {
  backend_.next_starts = {{.time = 20s}, {.time = 1s}};
  boot({pool_of(2)});
  submit("a");
  advance(1s);
  EXPECT_THAT(running(), ElementsAre("a"));
}

TEST_F(Starts, AnUnavailableTemplateLeavesTheRestServing) {
  backend_.unavailable["node"] = "node is not installed";
  boot({pool_of(1, "node"), pool_of(1)});
  const Call& refused = submit_request({.template_name = "node"});
  EXPECT_EQ(refused.outcome(), "template_unavailable");
  EXPECT_THAT(refused.refusal().detail, HasSubstr("node is not installed"));
  EXPECT_EQ(scheduler_->unready_reason(), std::nullopt);
  submit("a");
  EXPECT_THAT(running(), ElementsAre("a"));

  backend_.unavailable.clear();
  advance(1s);
  EXPECT_EQ(pool(0).ready, 1);
}

TEST_F(OneSlot, DrainServesThoseAcceptedAndRefusesTheRest) {
  boot({pool_of(1)});
  const Call& first = submit("a");
  const Call& queued = submit("b");
  const Pending<bool>& drained = drain();
  EXPECT_EQ(submit("c").outcome(), "draining");
  EXPECT_EQ(scheduler_->unready_reason(), "draining");

  finish("a");
  EXPECT_FALSE(drained.is_done());
  finish("b");
  EXPECT_TRUE(drained.is_done());
  EXPECT_EQ(first.outcome(), "ok");
  EXPECT_EQ(queued.outcome(), "ok");
  EXPECT_EQ(backend_.start_times.size(), 2U) << "the pool was refilled";
}

TEST_F(Starts, DrainDoesNotWaitForThoseNobodyNeeds) {
  backend_.next_starts = {{.time = FakeStart::kNever}};
  boot({pool_of(2)});
  EXPECT_TRUE(drain().is_done());
  EXPECT_EQ(pool().failed_starts, 0);
}

// Random arrivals, exits, deaths, cancellations and faulty starts. The rig's own checks are much of the point.
class Storm : public Rig, public testing::WithParamInterface<int> {
 protected:
  int below(int bound) { return static_cast<int>(random_() % bound); }

  FakeStart any_start() {
    if (below(8) == 0) return failing_start();
    if (below(20) == 0) return {.time = FakeStart::kNever};
    return {.time = below(100) * 1ms, .is_dead_unnoticed = below(8) == 0};
  }

  void disturb_a_sandbox() {
    const int count = static_cast<int>(backend_.guests.size());
    if (count == 0) return;
    FakeGuest& guest = backend_.guests[count - 1 - below(std::min(count, 6))];
    if (below(5) == 0) {
      guest.die();
    } else if (guest.is_running()) {
      guest.exit(below(2));
    }
  }

 private:
  std::minstd_rand random_{static_cast<unsigned>(GetParam())};
};

TEST_P(Storm, AnswersEveryRunAndExecutesNoneTwice) {
  host_.capacity.total = {.sandboxes = 5, .bytes = 400 * kMiB};
  settings_.queue = {.length = 6, .wait = 1s};
  backend_.teardown_time = 15ms;
  for (int i = 0; i < 100; ++i) backend_.next_starts.push_back(any_start());
  std::vector templates{pool_of(2, "python"), pool_of(1, "shell")};
  for (Template& spec : templates) spec.start_timeout = spec.limits.timeout = 500ms;
  boot(templates);

  std::vector<Call*> calls;
  for (int step = 0; step < 150; ++step) {
    calls.push_back(&submit_request({.template_name = templates[below(2)].name, .code = std::to_string(step)}));
    if (below(6) == 0) calls[step - below(std::min(step + 1, 5))]->cancel.request_stop();
    for (int i = 0; i < 3; ++i) disturb_a_sandbox();
    advance(below(80) * 1ms);
    ASSERT_LE(pool(0).busy + pool(1).busy, 3) << "more leases than the memory allows";
  }
  backend_.next_starts.clear();
  advance(15s);

  EXPECT_LE(backend_.most_alive, 5);
  EXPECT_EQ(pool(0).ready, 2);
  EXPECT_EQ(pool(1).ready, 1);
  std::vector<int> executions(calls.size());
  for (const FakeGuest& guest : backend_.guests) {
    if (!guest.processes.empty()) ++executions[std::stoi(guest.processes[0].files.back().content)];
  }
  for (std::size_t index = 0; index < calls.size(); ++index) {
    ASSERT_TRUE(calls[index]->is_answered()) << index;
    EXPECT_LE(executions[index], calls[index]->answer->get() ? 1 : 0) << index;
  }
  EXPECT_TRUE(std::ranges::any_of(calls, [](const Call* call) { return call->outcome() == "ok"; }));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Storm, testing::Range(1, 6));

}  // namespace
}  // namespace sandfleet::test
