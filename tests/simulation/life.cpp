#include "tests/simulation/life.hpp"

#include "tests/simulation/fake_provider.hpp"

namespace sandfleet::test {
namespace {

Template template_on(std::string name, std::vector<std::string> backends, int warm_min) {
  Template spec{.name = std::move(name), .backends = std::move(backends), .limits = {.timeout = 4s}};
  spec.start_timeout = 6s;
  spec.warm_min = warm_min;
  spec.warm_max = 3;
  use_runtime(spec, Runtime::python);
  return spec;
}

std::vector<Template> templates() {
  return {template_on("own", {"local"}, 1), template_on("either", {"local", "e2b"}, 1),
          template_on("rented", {"e2b"}, 0)};
}

CloudSiteSettings account() {
  const CloudPlan plan{.name = "small", .max_sandboxes = {kMostInCloud}, .max_creates = {kMostCreatesASecond}};
  return {.price = {.name = "e2b", .usd_per_vcpu_second = {kCloudUsdPerSecond}, .plans = {plan}},
          .renew_every = 6s,
          .sweep_every = 5s};
}

SchedulerSettings limits() {
  SchedulerSettings settings{.queue = {.length = kMostQueued, .wait = 8s}};
  settings.tenants.named[kLimitedTenant].concurrency = kMostOfLimitedTenant;
  settings.tenants.named[kThriftyTenant].budget.usd_per_month = kThriftyUsdPerMonth;
  return settings;
}

}  // namespace

Life::Life(World& world, int number)
    : world_(world),
      number_(number),
      ledger_(std::make_unique<Ledger>(LedgerSettings{.path = world.ledger.path()}, world.clock.wall_time())),
      ledger_queue_(std::make_unique<LedgerQueue>(commits_.get_executor(), *this, *ledger_)),
      meter_(std::make_unique<Meter>(*this, *ledger_queue_, *ledger_)),
      budget_({}, {world.cloud_budget_usd}, world.clock.wall_time(), ledger_->opening_balance().usd_today,
              ledger_->opening_balance().usd_this_month),
      local_(loop_.get_executor(), *this),
      rented_(loop_.get_executor(), *this),
      bases_(loop_.get_executor(), *this, local_),
      host_(*meter_, {.capacity = {.total = {kMostOnHost, kGiB}}, .usd_per_hour = 1}, {{"local", &bases_}}),
      cloud_(loop_.get_executor(), *this, *meter_, budget_, make_fake_provider(world, *this, rented_), account(),
             ledger_->opening_balance().left_running),
      scheduler_(loop_.get_executor(), *this, {&host_, &cloud_}, *meter_, templates(), limits()),
      runs_(*this, scheduler_, *ledger_queue_) {
  bases_.bytes = 100 * kMiB;  // So large that they must often give way.
  local_.on_start = [this](SandboxId id) { note_start(id); };
  local_.on_end = [this](SandboxId id) { world_.on_host.at(id).ended = now(); };
  rented_.on_start = [this](SandboxId /*id*/) { misbehave(rented_); };
  local_.on_process = rented_.on_process = [this](FakeGuest& guest) { run_program(guest); };
}

std::unique_ptr<Alarm> Life::make_alarm(std::function<void()> ring) {
  return world_.clock.make_alarm([this, ring = std::move(ring)] {
    if (!is_over_) ring();
  });
}

void Life::settle() {
  while (!is_over_) {
    loop_.restart();
    commits_.restart();
    if (steps_left_ == 0) return crash();
    if (loop_.poll_one() == 0 && commits_.run() == 0) break;
    if (steps_left_) --*steps_left_;
    world_.check(scheduler_.queued() <= kMostQueued, "the queue's limit was passed");
    if (has_stopped_) end();
  }
}

// Sets how the next start and teardown go.
void Life::misbehave(FakeBackend& backend) {
  FakeStart& start = backend.usual_start = {.time = world_.dice.up_to(100ms)};
  if (world_.fault("a slow start", 8)) start.time = world_.dice.up_to(5s);
  if (world_.fault("a lost start", 3)) start.time = FakeStart::kNever;
  if (world_.fault("a failed start", 8)) start.failure = StartFailure{"an injected fault"};
  start.is_dead_unnoticed = world_.fault("a death that goes unnoticed", 5);
  backend.teardown_time = world_.dice.up_to(world_.fault("a slow teardown", 5) ? 3s : 20ms);
}

void Life::note_start(SandboxId id) {
  world_.check(world_.on_host.emplace(id, HostSandbox{now()}).second, fmt::format("the id {} was used twice", id));
  world_.check(local_.alive < kMostOnHost, "the host's limit was passed");
  world_.check(bases_.alive * bases_.bytes <= kGiB, "bases passed the host's memory");
  misbehave(local_);
  bases_.start_time = world_.dice.up_to(100ms);
}

void Life::check_zygote(SandboxId id, const std::string& tenant) {
  const auto base = bases_.base_of.find(id);
  if (base == bases_.base_of.end()) return;  // The sandbox is in the cloud.
  const auto [owner, is_first] = zygote_owners_.try_emplace(base->second, tenant);
  world_.check(owner->second == tenant, fmt::format("{} got a fork of the zygote of {}", tenant, owner->second));
  ++world_.events[is_first ? "a zygote's first run" : "a zygote's later run"];
}

void Life::run_program(FakeGuest& guest) {
  world_.check(guest.processes.size() == 1, fmt::format("sandbox {} was leased twice", guest.id));
  Request& request = world_.requests.at(std::stoul(guest.processes.back().files.back().content));
  check_zygote(guest.id, request.tenant);
  ++request.executions;
  request.running_in = &guest;
  const auto is_limited = [this](const Request& each) {
    return each.tenant == kLimitedTenant && each.life == number_ && each.running_in != nullptr &&
           !each.running_in->is_dead;
  };
  world_.check(std::ranges::count_if(world_.requests, is_limited) <= kMostOfLimitedTenant,
               "a tenant's limit was passed");
  const Duration time = world_.dice.up_to(world_.dice.percent(50) ? 50ms : 5s);
  programs_.push_back(after(time, [&request, &guest, code = int{world_.dice.percent(10)}] {
    request.running_in = nullptr;
    guest.exit(code);
  }));
}

void Life::submit(RunRequest run, Request& request) {
  request.life = number_;
  const auto ignore_output = [](OutputStream, const std::string&) {};
  request.answer.emplace(loop_.get_executor(), runs_.run(std::move(run), ignore_output, request.cancel.get_token()));
}

void Life::lose_a_sandbox() {
  if (!bases_.bases.empty() && world_.fault("a lost zygote", 20)) return bases_.bases.back().die();
  std::deque<FakeGuest>& guests = world_.dice.percent(50) ? local_.guests : rented_.guests;
  const std::size_t newer = world_.dice.below(kMostOnHost);
  if (newer < guests.size()) guests[guests.size() - 1 - newer].die();
}

void Life::set_ledger_broken(bool is_broken) {
  if (is_broken == broken_since_.has_value()) return;
  if (is_broken) {
    broken_since_ = now();
    return world_.ledger.break_writes();
  }
  world_.ledger.repair();
  world_.clock.advance(Meter::kHeartbeat);  // For the rows that have waited.
  broken_since_.reset();
}

void Life::stop() {
  set_ledger_broken(false);
  if (!std::exchange(is_stopping_, true)) spawn(loop_.get_executor(), shut_down());
}

Task<> Life::shut_down() {
  co_await scheduler_.drain();
  co_await cloud_.unprovision();
  const auto written = co_await meter_->finish();
  world_.check(written && local_.alive + rented_.alive + bases_.alive == 0, "a stop left something undone");
  has_stopped_ = true;
}

void Life::crash() {
  ++world_.events["a crash"];
  world_.crashes[number_] = {broken_since_.value_or(now()) - Meter::kHeartbeat, now()};
  for (auto& [id, sandbox] : world_.on_host) sandbox.ended = sandbox.ended.value_or(now());
  end();
}

void Life::end() {
  is_over_ = true;
  meter_.reset();
  ledger_queue_.reset();
  ledger_.reset();
  if (broken_since_) world_.ledger.repair();
  const Instant unknown_from = broken_since_.value_or(now()) - Meter::kHeartbeat - (4 * kUsualLatency);
  for (auto& [id, sandbox] : world_.in_cloud) sandbox.is_disturbed |= sandbox.ends >= unknown_from;
}

}  // namespace sandfleet::test
