// Which tenant gets which zygote's sandboxes, and what bases take of the host.
#include <algorithm>
#include <map>

#include "tests/scheduler/rig.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

class Bases : public Rig {
 protected:
  Bases() {
    has_bases_ = true;
    bases_.start_time = 40ms;
    backend_.usual_start.time = 3ms;
  }

  void boot_python(int warm_min, int warm_max) {
    Template spec = pool_of(warm_min);
    spec.warm_max = warm_max;
    boot({spec});
    advance(1s);
  }

  Call& submit_for(const std::string& tenant, const std::string& template_name = "python") {
    return submit_request({.template_name = template_name, .code = std::to_string(++submitted_), .payer = {tenant}});
  }

  // Ends the latest run, which must be running, and checks that its base has served no other tenant.
  void finish_for(const std::string& tenant) {
    const FakeBase* base = bases_.base_of.at(guest_running(std::to_string(submitted_)).id);
    EXPECT_EQ(owners_.try_emplace(base, tenant).first->second, tenant);
    finish(std::to_string(submitted_));
  }

  // Returns whether the run found a sandbox ready.
  bool run_for(const std::string& tenant, const std::string& template_name = "python") {
    submit_for(tenant, template_name);
    const bool was_warm = std::ranges::count(running(), std::to_string(submitted_)) == 1;
    advance(60ms);
    finish_for(tenant);
    return was_warm;
  }

  int submitted_ = 0;
  std::map<const FakeBase*, std::string> owners_;
};

TEST_F(Bases, SingleTenantHasOneZygoteWithTheWholePool) {
  boot_python(8, 8);
  for (int run = 0; run < 50; ++run) EXPECT_TRUE(run_for("a"));
  EXPECT_EQ(bases_.bases.size(), 1);
  EXPECT_EQ(backend_.guests.size(), 58);
}

TEST_F(Bases, OperatorsTestRunLeavesTheOnlyTenantOnOneZygote) {
  boot_python(8, 64);
  run_for(kOperator);
  run_for("a");
  for (int run = 0; run < 400; ++run) {
    advance(1s);
    ASSERT_TRUE(run_for("a"));
  }
  EXPECT_EQ(owners_.size(), 2);
  EXPECT_EQ(bases_.alive, 1);
  EXPECT_EQ(pool().ready, 8);
}

TEST_F(Bases, HundredTenantsFindSandboxesReadyAmongFewZygotes) {
  boot_python(8, 64);
  int hits = 0;
  for (int run = 0; run < 400; ++run) hits += int{run_for("tenant " + std::to_string(run % 100))};
  EXPECT_GE(hits, 396);
  EXPECT_LE(bases_.most_alive, 2 * kMostKeptZygotes);
  EXPECT_LE(bases_.bases.size(), 400 + (2 * kMostKeptZygotes));
  advance(1s);
  EXPECT_EQ(pool().ready, pool().target);
}

TEST_F(Bases, BusyTenantAmongManyKeepsItsZygote) {
  boot_python(8, 64);
  for (int run = 0; run < 200; ++run) run_for("tenant " + std::to_string(run % 40));
  for (int run = 0; run < 200; ++run) run_for(run % 2 == 0 ? "busy" : "tenant " + std::to_string(run % 40));
  EXPECT_LE(std::ranges::count_if(owners_, [](const auto& entry) { return entry.second == "busy"; }), 10);
}

TEST_F(Bases, WaiterOnAFullHostReplacesAnotherTenantsSandboxOnce) {
  host_.capacity.total.sandboxes = 1;
  boot_python(1, 1);
  run_for("a");
  advance(1s);
  ASSERT_EQ(pool().ready, 1);
  const std::size_t starts = backend_.start_times.size();
  submit_for("b");
  advance(1s);
  EXPECT_EQ(backend_.start_times.size(), starts + 1);
  finish_for("b");
  advance(1s);
  const std::size_t settled = backend_.start_times.size();
  advance(1min);
  EXPECT_EQ(backend_.start_times.size(), settled);
}

TEST_F(Bases, TenantsTakeTurnsAtOneSlot) {
  host_.capacity.total.sandboxes = 1;
  boot_python(1, 1);
  for (const char* tenant : {"a", "a", "a", "b", "b", "c"}) submit_for(tenant);
  for (const char* next : {"1", "4", "6", "2", "5", "3"}) {
    advance(60ms);
    ASSERT_THAT(running(), testing::ElementsAre(next));
    finish(next);
  }
}

TEST_F(Bases, TenantIsToldThatStartsFailThoughAnothersSandboxesAreReady) {
  boot_python(4, 4);
  run_for("a");
  backend_.usual_start.failure = StartFailure{"no licence"};
  const Call& call = submit_for("b");
  advance(20s);
  EXPECT_EQ(call.outcome(), "start_failed");
}

TEST_F(Bases, ZygoteIsRenewedForItsOwnerWithoutAMiss) {
  boot_python(2, 2);
  run_for("a");
  advance(11min);
  for (int run = 0; run < 6; ++run) EXPECT_TRUE(run_for("a"));
  EXPECT_EQ(owners_.size(), 2);
  EXPECT_EQ(bases_.alive, 1);
}

TEST_F(Bases, LostZygoteIsReplaced) {
  boot_python(2, 2);
  run_for("a");
  bases_.bases.front().die();
  advance(1s);
  EXPECT_TRUE(run_for("a"));
  EXPECT_EQ(bases_.bases.size(), 2);
}

TEST_F(Bases, HundredTemplatesAreAllUsableWithinASmallHost) {
  host_.capacity.total.bytes = 400 * kMiB;
  std::vector<Template> templates;
  templates.reserve(100);
  for (int number = 0; number < 100; ++number) templates.push_back(pool_of(1, std::to_string(number)));
  boot(templates);
  advance(2s);
  EXPECT_EQ(scheduler_->unready_reason(), std::nullopt);
  for (const Template& spec : templates) run_for("a", spec.name);
  EXPECT_LE(bases_.most_alive * bases_.bytes, host_.capacity.total.bytes);
  EXPECT_LE(bases_.bases.size(), 200) << "bases were started and stopped in a loop";
}

TEST_F(Bases, TemplateAsLargeAsTheHostStillRuns) {
  host_.capacity = {.total = {.sandboxes = 9, .bytes = 256 * kMiB}, .overcommit = 1};
  boot_python(1, 1);
  for (const char* tenant : {"a", "b", "a"}) run_for(tenant);
}

TEST_F(Bases, LeaseCostsWhatItDoesWithoutThem) {
  boot_python(1, 1);
  const Call& call = submit_for("a");
  advance(8s);
  finish_for("a");
  EXPECT_NEAR(call.result().cost_usd, 1, 1e-6);
}

}  // namespace
}  // namespace sandfleet::test
