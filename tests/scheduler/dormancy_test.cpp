// Templates that keep nothing warm: what they start, when that ends, and that the scheduler does no work for them.
#include <algorithm>

#include "tests/scheduler/rig.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

// A site without room for any sandbox, which counts how often the scheduler asks about a template.
class CountingSite final : public Site {
 public:
  explicit CountingSite(FakeBases& bases) : Site({}), bases_(bases) {}

  [[nodiscard]] bool has_backend(std::string_view name) const override { return name == "docker"; }
  [[nodiscard]] Load capacity() const override { return {}; }
  [[nodiscard]] Footprint footprint(const Template& /*spec*/, std::optional<std::int64_t> /*bytes*/) const override {
    ++questions;
    return {kMiB, kMiB};
  }
  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& /*spec*/) const override {
    ++questions;
    return obstacle;
  }
  [[nodiscard]] BaseMaker* base_maker(const Template& /*spec*/) const override { return &bases_; }
  [[nodiscard]] double usd_per_second(SandboxId /*id*/, std::int64_t /*bytes*/) const override { return 0; }
  [[nodiscard]] std::optional<SandboxId> open(const Template& /*spec*/, std::int64_t /*bytes*/) override { return {}; }
  Task<> close(SandboxId /*id*/, const char* /*reason*/) override { co_return; }
  void close_unadopted(SandboxId /*id*/) override {}
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    return bases_.provision(spec, std::move(stop));
  }
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    return bases_.start(id, spec, std::move(stop));
  }
  std::unique_ptr<Sandbox> adopt(SandboxId /*id*/, const Template& /*spec*/, const std::string& /*handle*/,
                                 bool /*is_frozen*/) override {
    return nullptr;
  }
  void retire(const Template& /*spec*/) override {}
  Task<> unprovision() override { co_return; }

  std::optional<std::string> obstacle;
  mutable int questions = 0;

 private:
  FakeBases& bases_;
};

class OnDemand : public Rig {
 protected:
  // The longest that a pool with a few runs stays warm, and then the longest that its base outlasts its sandboxes.
  static constexpr Duration kWarmTime = 33s;
  static constexpr Duration kBaseTime = Dormancy::kDelay + 1s;

  OnDemand() {
    has_bases_ = true;
    bases_.start_time = 40ms;
    backend_.usual_start.time = 3ms;
  }

  // `python`, which keeps one sandbox warm, and then t0, t1 and so on, which keep none.
  static std::vector<Template> python_and(int count, const std::string& backend = "local") {
    std::vector<Template> templates{pool_of(1)};
    for (int number = 0; number < count; ++number) {
      Template& spec = templates.emplace_back(pool_of(0, "t" + std::to_string(number)));
      spec.warm_max = 8;
      spec.backends = {backend};
    }
    return templates;
  }

  CountingSite& add_counting_site() {
    auto site = std::make_unique<CountingSite>(bases_);
    CountingSite& added = *site;
    second_site_ = std::move(site);
    return added;
  }

  Call& submit_to(const std::string& template_name) {
    return submit_request({.template_name = template_name, .code = std::to_string(++submitted_)});
  }

  // Runs `count` programs at once, and returns how many of them found a sandbox ready.
  int run_on(const std::string& template_name, int count = 1) {
    for (int run = 0; run < count; ++run) submit_to(template_name);
    const auto hits = static_cast<int>(running().size());
    advance(60ms);
    for (int run = 0; run < count; ++run) finish(std::to_string(submitted_ - run));
    return hits;
  }

  void reload(const std::vector<Template>& templates) {
    scheduler_->reload(templates, settings_);
    advance(1s);
  }

  [[nodiscard]] std::ptrdiff_t dormant() const {
    return std::ranges::count_if(scheduler_->pools(), &PoolStatus::is_dormant);
  }

  int submitted_ = 0;
};

TEST_F(OnDemand, StartNothingAtTheStartOrAtAReload) {
  std::vector<Template> templates = python_and(2000);
  boot(templates);
  advance(50ms);
  EXPECT_EQ(scheduler_->unready_reason(), std::nullopt);
  templates[1].env["CHANGED"] = "1";
  templates[2].name = "renamed";
  reload(templates);
  EXPECT_EQ(bases_.bases.size(), 1);
  EXPECT_EQ(backend_.guests.size(), 1);
  EXPECT_EQ(dormant(), 2000);
}

TEST_F(OnDemand, AddNoWorkToARunOrToMaintenanceAlsoAfterTheirUse) {
  CountingSite& site = add_counting_site();
  boot(python_and(100, "docker"));
  advance(1s);
  const auto questions_during_a_run = [&] {
    site.questions = 0;
    EXPECT_EQ(run_on("python"), 1);
    advance(2s);
    return site.questions;
  };
  EXPECT_EQ(questions_during_a_run(), 0);
  for (int number = 0; number < 40; ++number) submit_to("t" + std::to_string(number)).cancel.request_stop();
  EXPECT_GT(questions_during_a_run(), 0);
  advance(kWarmTime + kBaseTime);
  EXPECT_EQ(questions_during_a_run(), 0);
}

TEST_F(OnDemand, EndTheirSandboxesAndThenTheirBaseSoonAfterEachOfAFewUses) {
  boot(python_and(1));
  for (const Duration pause : {1s, 300s, 1s}) {
    advance(pause);
    EXPECT_EQ(run_on("t0"), 0);
    advance(kWarmTime);
    EXPECT_EQ(pool(1).ready, 0);
    EXPECT_EQ(bases_.alive, 2);
    advance(kBaseTime);
    EXPECT_EQ(bases_.alive, 1);
    EXPECT_TRUE(pool(1).is_dormant);
  }
  EXPECT_TRUE(scheduler_->learned_traffic().pools.empty());
}

TEST_F(OnDemand, StayActiveForALeaseOrAWaiterHoweverLongItLasts) {
  host_.capacity.total.sandboxes = 1;
  settings_.queue.wait = 1h;
  std::vector<Template> templates = python_and(2);
  templates[1].limits.timeout = 1h;
  boot(templates);
  submit_to("t0");
  const Call& waiting = submit_to("t1");
  advance((2 * kWarmTime) + kBaseTime);
  EXPECT_EQ(dormant(), 0);
  finish("1");
  advance(1s);
  finish("2");
  EXPECT_EQ(waiting.outcome(), "ok");
}

TEST_F(OnDemand, OnlyTheBusiestKeepWhatTheyHaveLearned) {
  const int count = Dormancy::kMostKeptSizers + 5;
  boot(python_and(count));
  for (int run = 0; run < 12; ++run) run_on("t0");
  for (int number = 1; number < count; ++number) run_on("t" + std::to_string(number));
  advance(kWarmTime + kBaseTime);
  EXPECT_EQ(dormant(), count);
  const auto has_learned = [](const PoolStatus& each) { return each.hit_rate.has_value(); };
  EXPECT_EQ(std::ranges::count_if(scheduler_->pools(), has_learned), Dormancy::kMostKeptSizers);
  EXPECT_THAT(scheduler_->learned_traffic().pools.at("local"), testing::ElementsAre(testing::Key("t0")));

  ASSERT_FALSE(has_learned(pool(2)));
  EXPECT_EQ(run_on("t1"), 0);
  EXPECT_EQ(run_on("t1"), 1);
}

TEST_F(OnDemand, OnlyTheLatestLingerWhenManyAreUsedInARow) {
  host_.capacity.total = {.sandboxes = 1000, .bytes = 16 * kGiB};
  const int count = Dormancy::kMostLingering + 20;
  boot(python_and(count));
  for (int number = 0; number < count; ++number) run_on("t" + std::to_string(number));
  advance(6s);
  EXPECT_EQ(dormant(), 20);
  EXPECT_TRUE(pool(20).is_dormant);
  EXPECT_EQ(bases_.alive, 1 + Dormancy::kMostLingering);
  EXPECT_EQ(run_on("t20"), 1);
  EXPECT_EQ(run_on("t19"), 0);
  EXPECT_EQ(run_on("t19"), 1);
}

TEST_F(OnDemand, WakeAheadOfAScheduledJob) {
  boot(python_and(1));
  const Instant first = clock_.now();
  for (int burst = 0; burst < 2; ++burst) {
    EXPECT_EQ(run_on("t0", 4), 0);
    advance(kWarmTime + kBaseTime);
    EXPECT_TRUE(pool(1).is_dormant);
    advance(first + ((burst + 1) * 100s) - clock_.now());
  }
  EXPECT_EQ(run_on("t0", 4), 4);
}

TEST_F(OnDemand, WakeForAHintOrAReloadThatRaisesWarmMin) {
  std::vector<Template> templates = python_and(2);
  boot(templates);
  ASSERT_TRUE(scheduler_->hint("t0", 3, 10s));
  templates[2].warm_min = 2;
  reload(templates);
  EXPECT_EQ(pool(1).ready, 3);
  EXPECT_EQ(pool(2).ready, 2);

  reload(python_and(2));
  advance(kWarmTime + kBaseTime);
  EXPECT_EQ(dormant(), 2);
  EXPECT_EQ(bases_.alive, 1);
}

TEST_F(OnDemand, ServeAWaiterThatAReloadMovesToThem) {
  add_counting_site();
  boot(python_and(1, "docker"));
  const Call& call = submit_to("t0");
  reload(python_and(1));
  finish("1");
  EXPECT_EQ(call.outcome(), "ok");
}

TEST_F(OnDemand, AreCheckedForObstaclesAtTheStartAndWhenTheyWake) {
  CountingSite& site = add_counting_site();
  site.obstacle = "no such program";
  boot(python_and(1, "docker"));
  EXPECT_TRUE(pool(1).failure);
  EXPECT_EQ(submit_to("t0").outcome(), "template_unavailable");
  advance(kWarmTime + kBaseTime);
  EXPECT_TRUE(pool(1).is_dormant);
  site.obstacle.reset();
  EXPECT_EQ(submit_to("t0").outcome(), "pending");
  EXPECT_FALSE(pool(1).failure);
}

TEST_F(OnDemand, RefusalOfAnUnknownTemplateNamesOnlyAFew) {
  boot(python_and(100));
  EXPECT_THAT(submit_to("cobol").refusal().detail, testing::EndsWith("t17, t18 and 81 more"));
}

}  // namespace
}  // namespace sandfleet::test
