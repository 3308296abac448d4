#include "services/sandboxes/lifetime.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using Pause = Lifetime::Pause;
using Step = Lifetime::Step;

TEST(Lifetime, SaysWhatHappensNext) {
  const struct {
    const char* behaviour;
    Lifetime given;
    Step step;
    Duration at;
  } cases[] = {
      {"it ends at its expiry", {.expires = 5s}, Step::end_as_expired, 5s},
      {"or pauses then", {.pauses_on_expiry = true, .expires = 5s}, Step::pause, 5s},
      {"being idle pauses it", {.expires = 50s, .last_used = 3s}, Step::pause_as_idle, 13s},
      {"or ends it", {.ends_when_idle = true, .expires = 50s}, Step::end_as_idle, 10s},
      {"an expiry wins a tie with being idle", {.expires = 10s}, Step::end_as_expired, 10s},
      {"the longest life ends even one that would pause",
       {.pauses_on_expiry = true, .expires = 60s, .last_used = 55s},
       Step::end_at_max_life,
       60s},
      {"a pause outlasts the expiry", {.expires = 5s, .pause = Pause::held, .paused_at = 2s}, Step::end_as_idle, 32s},
      {"a pause never shortens the expiry", {.expires = 50s, .pause = Pause::held}, Step::end_as_idle, 50s},
      {"an idle pause keeps the expiry",
       {.expires = 20s, .pause = Pause::idle, .paused_at = 10s},
       Step::end_as_expired,
       20s},
      {"unless the expiry would pause it",
       {.pauses_on_expiry = true, .expires = 20s, .pause = Pause::idle, .paused_at = 10s},
       Step::end_as_idle,
       40s},
  };
  for (const auto& [behaviour, given, step, at] : cases) {
    Lifetime lifetime = given;
    lifetime.longest_idle = 10s;
    lifetime.longest_pause = 30s;
    lifetime.last_moment = 60s;
    EXPECT_EQ(lifetime.next().step, step) << behaviour;
    EXPECT_EQ(lifetime.next().at, at) << behaviour;
  }
}

TEST(Lifetime, HidesAnIdlePauseUntilTheExpiry) {
  Lifetime lifetime{.pauses_on_expiry = true, .longest_pause = 30s, .last_moment = 60s, .expires = 20s};
  lifetime.begin_pause(10s, Pause::idle);
  EXPECT_TRUE(lifetime.is_only_idle(19s));
  EXPECT_EQ(lifetime.told_expiry(19s), 20s);
  EXPECT_FALSE(lifetime.is_only_idle(20s));
  EXPECT_EQ(lifetime.told_expiry(20s), 40s);
}

TEST(Lifetime, LosesNoLifeToAPauseThatCameLate) {
  const Lifetime before{.pauses_on_expiry = true, .longest_idle = 1h, .last_moment = 60s, .expires = 50s};
  Lifetime early = before;
  early.excuse_late_pause(40s);
  EXPECT_EQ(early.life_left(40s), 20s);
  Lifetime late = before;
  late.excuse_late_pause(100s);
  EXPECT_EQ(late.life_left(100s), 10s);
  EXPECT_EQ(late.next().step, Step::pause);
}

// Plays a client and the daemon's alarm until the sandbox ends.
RC_GTEST_PROP(Lifetime, EndsNoSoonerThanToldAndRunsNoLongerThanItsLongestLife, ()) {
  const auto seconds = [](int most) { return Duration(std::chrono::seconds(draw(1, most))); };
  const Duration longest_life = seconds(100);
  Lifetime lifetime{.pauses_on_expiry = draw(0, 1) == 1,
                    .longest_idle = draw(0, 3) == 0 ? Duration::max() : seconds(30),
                    .longest_pause = seconds(200),
                    .last_moment = longest_life};
  Duration now{};
  Duration running_time{};
  lifetime.set_time_to_live(now, seconds(150));
  for (Duration told = lifetime.told_expiry(now);;) {
    const auto [step, at] = lifetime.next();
    RC_ASSERT(at >= now);
    const Duration until = std::min(at, now + seconds(20));
    if (!lifetime.is_paused()) running_time += until - now;
    now = until;
    RC_ASSERT(lifetime.life_left(now) == longest_life - running_time);
    RC_ASSERT(running_time <= longest_life);
    if (now == at) {
      RC_ASSERT(step == Step::pause_as_idle || now >= told);
      if (step != Step::pause && step != Step::pause_as_idle) return;
      lifetime.begin_pause(now, step == Step::pause ? Pause::held : Pause::idle);
      continue;
    }
    const int call = draw(0, 5);
    if (call == 0) lifetime.begin_pause(now, Pause::held);
    if (call == 1 && lifetime.is_paused()) lifetime.end_pause(now);
    if (call == 1 || call == 2) lifetime.set_time_to_live(now, seconds(150));
    told = lifetime.told_expiry(now);
  }
}

}  // namespace
}  // namespace sandfleet::test
