#include "tests/scheduler/rig.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

class Reload : public Rig {
 protected:
  static Template version(const char* name, int warm) {
    Template spec = pool_of(warm);
    spec.env["VERSION"] = name;
    return spec;
  }

  void reload(const std::vector<Template>& templates) {
    if (scheduler_) scheduler_->reload(templates, settings_);
    settle();
  }

  std::string version_running(std::string_view code) { return guest_running(code).env.at("VERSION"); }

  [[nodiscard]] int alive_of(const char* name) const {
    return static_cast<int>(std::ranges::count_if(backend_.guests, [&](const FakeGuest& guest) {
      return !guest.is_destroyed && guest.env.at("VERSION") == name;
    }));
  }
};

TEST_F(Reload, ReplacesSandboxesStepByStepAndHandsOutNoOldOne) {
  boot({version("old", 16)});
  const Call& running = submit("before");
  advance(kMaintenanceTime);
  reload({version("new", 16)});
  EXPECT_EQ(backend_.retired, std::vector<std::string>{"python"});
  EXPECT_EQ(alive_of("old"), 14 + 1);
  EXPECT_EQ(alive_of("new"), 2);
  EXPECT_EQ(pool().reason, TargetReason::replacing);

  for (const char* code : {"a", "b", "c"}) {
    submit(code);
    EXPECT_EQ(version_running(code), "new");
    finish(code);
  }
  advance(2s);
  EXPECT_EQ(alive_of("old"), 1);
  EXPECT_EQ(pool().ready, 16);
  finish("before");
  EXPECT_EQ(running.outcome(), "ok");
}

TEST_F(Reload, GivesAWaitingRunTheNewTemplateThoughAnOldStartWasUnderWay) {
  backend_.usual_start.time = 1s;
  boot({version("old", 0)});
  submit("waiting");
  advance(900ms);
  Template changed = version("new", 0);
  changed.command = {"python4", "new.py"};
  changed.main_file = "new.py";
  reload({changed});
  advance(1s);
  EXPECT_EQ(version_running("waiting"), "new");
  EXPECT_EQ(guest_running("waiting").processes.front().argv, changed.command);
  EXPECT_EQ(guest_running("waiting").processes.front().files.back().path, "new.py");
  finish("waiting");
}

TEST_F(Reload, KeepsSandboxesWhenOnlyThePoolChanges) {
  boot({version("same", 2)});
  reload({version("same", 3)});
  EXPECT_EQ(pool().ready, 3);
  EXPECT_EQ(backend_.guests.size(), 3U);
}

TEST_F(Reload, OutdatedSandboxesGiveWayToAWaitingRun) {
  host_.capacity.total.sandboxes = 4;
  boot({version("old", 4)});
  reload({version("new", 0)});
  submit("a");
  submit("b");
  EXPECT_EQ(running().size(), 2U);
  EXPECT_LE(backend_.most_alive, 4);
  finish("a");
  finish("b");
}

TEST_F(Reload, RemovesATemplateAndBringsItBack) {
  host_.capacity.total.sandboxes = 1;
  boot({pool_of(1)});
  const Call& running = submit("running");
  const Call& waiting = submit("waiting");
  reload({pool_of(0, "other")});
  EXPECT_EQ(waiting.outcome(), "unknown_template");
  finish("running");
  EXPECT_EQ(running.outcome(), "ok");
  EXPECT_EQ(pool().template_name, "other");

  reload({pool_of(1)});
  EXPECT_EQ(pool().template_name, "python");
  EXPECT_EQ(pool().ready, 1);
}

TEST_F(Reload, AppliesTheIdleBudget) {
  Template spec = pool_of(0);
  spec.warm_max = 50;
  boot({spec});
  ASSERT_TRUE(scheduler_ && scheduler_->hint("python", 20, 60s));
  settle();
  EXPECT_EQ(pool().ready, 20);
  settings_.idle_usd_per_second = 5.5 / 1024;  // A sandbox of 1 MiB costs 1/1024.
  reload({spec});
  EXPECT_EQ(pool().ready, 5);
  EXPECT_EQ(pool().reason, TargetReason::idle_budget);
}

}  // namespace
}  // namespace sandfleet::test
