#include "tests/simulation/fake_provider.hpp"

#include "async/sleep.hpp"

namespace sandfleet::test {
namespace {

using Kind = ProviderError::Kind;

class FakeProvider final : public Provider {
 public:
  FakeProvider(World& world, Clock& clock, FakeBackend& guests) : world_(world), clock_(clock), guests_(guests) {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& /*spec*/) const override { return {}; }
  [[nodiscard]] Duration round_trip() const override { return kUsualLatency; }
  [[nodiscard]] Duration life_step() const override { return 1s; }
  [[nodiscard]] Instance likely_size(const Template& /*spec*/) const override {
    return {.vcpus = 1, .memory_bytes = kGiB};
  }

  Task<Instance> create(SandboxId label, const Template& spec, Duration life, std::stop_token stop) override {
    note_create();
    const Instant ordered = clock_.now();
    const bool was_refused_so_far = !world_.was_surely_refused.contains(label) || world_.was_surely_refused[label];
    world_.was_surely_refused[label] = false;
    try {
      co_await reach("", stop);
    } catch (const ProviderError& error) {
      world_.was_surely_refused[label] = was_refused_so_far && error.kind() != Kind::unclear;
      throw;
    }
    const auto is_alive = [this](const auto& entry) { return entry.second.is_alive(clock_.now()); };
    world_.check(std::ranges::count_if(world_.in_cloud, is_alive) < kMostInCloud, "the plan's limit was passed");
    const std::string id = fmt::format("i{}", world_.in_cloud.size());
    CloudSandbox& made = world_.in_cloud[id];
    made = {.label = label, .template_name = spec.name, .ordered = ordered, .began = clock_.now()};
    made.expiry = world_.clock.make_alarm([&made] {
      if (made.guest != nullptr) made.guest->die();
    });
    set_life(made, life);
    Instance instance = describe(id);
    co_await answer(id, stop);
    co_return instance;
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect(Instance instance, const Template& spec,
                                                         std::stop_token stop) override {
    CloudSandbox& made = world_.in_cloud.at(instance.id);
    auto sandbox = co_await guests_.start(made.label, spec, stop);
    if (sandbox) made.guest = &guests_.guests.back();
    if (sandbox && !made.is_alive(clock_.now())) made.guest->die();
    co_return sandbox;
  }

  std::unique_ptr<Sandbox> adopt(SandboxId label, const Template& spec, const std::string& handle) override {
    return guests_.adopt(label, spec, handle, /*is_frozen=*/false);
  }

  Task<> renew(std::string id, Duration life, std::stop_token stop) override {
    co_await reach(id, stop);
    set_life(living(id), life);
    co_await answer(id, stop);
  }

  Task<> remove(std::string id, std::stop_token stop) override {
    co_await reach(id, stop);
    living(id).ends = clock_.now();
    co_await answer(id, stop);
  }

  Task<std::optional<Instance>> find(std::string id, std::stop_token stop) override {
    co_await reach(id, stop);
    std::optional<Instance> found;
    if (world_.in_cloud.at(id).is_alive(clock_.now())) found = describe(id);
    co_await answer(id, stop);
    co_return found;
  }

  Task<std::vector<Instance>> list(std::stop_token stop) override {
    co_await reach("", stop);
    std::vector<Instance> all;
    for (const auto& [id, each] : world_.in_cloud) {
      if (each.is_alive(clock_.now())) all.push_back(describe(id));
    }
    co_await answer("", stop);
    co_return all;
  }

 private:
  void note_create() {
    std::erase_if(recent_creates_, [this](Instant sent) { return clock_.now() - sent >= 1s; });
    recent_creates_.push_back(clock_.now());
    world_.check(recent_creates_.size() <= kMostCreatesASecond, "the plan's rate was passed");
  }

  void set_life(CloudSandbox& sandbox, Duration life) {
    sandbox.ends = sandbox.expires = clock_.now() + life;
    sandbox.expiry->set(sandbox.expires);
  }

  CloudSandbox& living(const std::string& id) {
    CloudSandbox& sandbox = world_.in_cloud.at(id);
    if (!sandbox.is_alive(clock_.now())) fail(id, Kind::gone);
    return sandbox;
  }

  [[nodiscard]] Instance describe(const std::string& id) const {
    const CloudSandbox& sandbox = world_.in_cloud.at(id);
    return {id,
            sandbox.label,
            sandbox.template_name,
            1,
            kGiB,
            world_.true_time_at_boot + sandbox.began.time_since_epoch(),
            world_.true_time_at_boot + sandbox.expires.time_since_epoch()};
  }

  void disturb(const std::string& id) {
    if (!id.empty()) world_.in_cloud.at(id).is_disturbed = true;
  }

  [[noreturn]] void fail(const std::string& id, Kind kind) {
    disturb(id);
    throw ProviderError(kind, "an injected fault");
  }

  Task<> travel(std::string id, std::stop_token stop) {
    const bool is_slow = world_.fault("a slow call", 3);
    if (is_slow) disturb(id);
    const Duration time = world_.dice.up_to(is_slow ? 4s : kUsualLatency);
    co_await sleep(clock_, time, stop);
    if (stop.stop_requested()) fail(id, Kind::unclear);
  }

  Task<> reach(std::string id, std::stop_token stop) {
    co_await travel(id, stop);
    if (world_.fault("a refused call", 3)) fail(id, Kind::refused);
    if (world_.fault("a throttled call", 3)) fail(id, Kind::throttled);
    if (world_.fault("a lost call", 3)) fail(id, Kind::unclear);
  }

  Task<> answer(std::string id, std::stop_token stop) {
    co_await travel(id, stop);
    if (world_.fault("a lost reply", 6)) fail(id, Kind::unclear);
  }

  World& world_;
  Clock& clock_;
  FakeBackend& guests_;
  std::vector<Instant> recent_creates_;
};

}  // namespace

std::unique_ptr<Provider> make_fake_provider(World& world, Clock& clock, FakeBackend& guests) {
  return std::make_unique<FakeProvider>(world, clock, guests);
}

}  // namespace sandfleet::test
