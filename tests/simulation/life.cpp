#include "tests/simulation/life.hpp"

#include <csignal>

#include "async/sleep.hpp"
#include "daemon/survivors.hpp"
#include "tests/simulation/fake_provider.hpp"

namespace sandfleet::test {
namespace {

Template template_on(std::string name, std::vector<std::string> backends, int warm_min) {
  Template spec{.name = std::move(name), .backends = std::move(backends), .limits = {.timeout = kTimeout}};
  spec.start_timeout = 6s;
  spec.warm_min = warm_min;
  spec.warm_max = 3;
  use_runtime(spec, Runtime::python);
  return spec;
}

// For every other daemon, "own" is on demand.
std::vector<Template> templates(int life) {
  return {template_on("own", {"local"}, life % 2), template_on("either", {"local", "e2b"}, 1),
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
  settings.tenants.named[kFrugalTenant].budget.usd_per_month = kFrugalUsdPerMonth;
  return settings;
}

// The table's order is that of the ids, which are random.
std::vector<SandboxRecord> oldest_first(std::vector<SandboxRecord> records) {
  std::ranges::sort(records, {}, [](const SandboxRecord& record) { return record.identity.number; });
  return records;
}

}  // namespace

Life::Life(World& world, int number)
    : world_(world),
      number_(number),
      local_(loop_.get_executor(), *this),
      worker_(world, *this, local_),
      records_(record_commits_.get_executor(), *this, world.records_path),
      inherited_{oldest_first(records_.read_all().sandboxes)},
      ledger_(std::make_unique<Ledger>(LedgerSettings{.path = world.ledger.path()}, world.clock.wall_time(),
                                       find_survivors(inherited_, worker_.inventory()))),
      ledger_queue_(std::make_unique<LedgerQueue>(commits_.get_executor(), *this, *ledger_)),
      meter_(std::make_unique<Meter>(*this, *ledger_queue_, *ledger_)),
      budget_({}, {world.cloud_budget_usd}, world.clock.wall_time(), ledger_->opening_balance().usd_today,
              ledger_->opening_balance().usd_this_month),
      rented_(loop_.get_executor(), *this),
      bases_(loop_.get_executor(), *this, local_),
      host_(*meter_, {.capacity = {.total = {kMostOnHost, kGiB}}, .usd_per_hour = 1}, {{"local", &bases_}}),
      cloud_(loop_.get_executor(), *this, *meter_, budget_, make_fake_provider(world, *this, rented_), account(),
             ledger_->opening_balance().left_running),
      scheduler_(loop_.get_executor(), *this, {&host_, &cloud_}, *meter_, templates(number), limits()),
      runs_(*this, scheduler_, *ledger_queue_),
      sandboxes_({loop_.get_executor(), *this, scheduler_, *ledger_queue_, records_, kLongestGap}, "sim",
                 {.longest_idle = 8s, .longest_life = kLongestLife, .longest_pause = 100s}) {
  bases_.bytes = 100 * kMiB;  // So large that they must often give way.
  local_.on_start = [this](SandboxId id) { note_start(id); };
  rented_.on_start = [this](SandboxId /*id*/) { misbehave(rented_); };
  local_.on_process = rented_.on_process = [this](FakeGuest& guest) {
    return guest.processes.back().command ? begin_command(guest) : run_program(guest);
  };
  local_.on_signal = rented_.on_signal = [this](FakeGuest& guest) { time_out_command(guest); };
  worker_.on_kept = [this] {
    if (!is_doomed() && world_.fault("a kill after a keep", 4)) crash_after(world_.dice.below(20));
  };
  adopt();
}

void Life::adopt() {
  const Unclaimed unclaimed = find_unclaimed(inherited_, worker_.inventory(), ledger_->opening_balance().kept);
  for (const SandboxId id : unclaimed.sandboxes) {
    ++world_.events["an unclaimed sandbox"];
    end_on_host(world_, id);
  }
  for (const std::string& name : unclaimed.files) worker_.discard(name);
  sandboxes_.adopt(std::exchange(inherited_.sandboxes, {}), ledger_->opening_balance(), worker_.inventory().saved);
  const std::string spent =
      fmt::format("SELECT total(duration_us * usd_per_second) / 1e6 FROM intervals WHERE tenant = '{}'", kFrugalTenant);
  was_budget_spent_ = std::stod(world_.ledger.rows(spent).at(0)) > kFrugalUsdPerMonth;
  if (was_budget_spent_) ++world_.events["a budget that an earlier daemon has spent"];
}

std::vector<std::shared_ptr<LongLivedSandbox>> Life::list_sandboxes() const {
  return sandboxes_.list({.is_oldest_first = true}, {.tenant = std::string(kOperator), .role = Role::admin}).sandboxes;
}

void Life::check_tenants() {
  std::map<std::string, std::int64_t> leases;
  for (const auto& sandbox : list_sandboxes()) leases[sandbox->options().payer.tenant] += int{sandbox->has_processes()};
  leases[kLimitedTenant] += std::ranges::count_if(world_.requests, [this](const Request& each) {
    return each.tenant == kLimitedTenant && each.life == number_ && each.running_in != nullptr &&
           !each.running_in->is_dead;
  });
  world_.check(leases[kLimitedTenant] <= kMostOfLimitedTenant, "a tenant's limit was passed");
  world_.check(!was_budget_spent_ || leases[kFrugalTenant] == 0 || now() <= began_ + Meter::kHeartbeat,
               "a sandbox runs on a budget that an earlier daemon has spent");
}

void Life::begin_command(FakeGuest& guest) {
  std::optional<RunningCommand>& command = world_.sandbox_of(guest).command;
  command = {static_cast<int>(guest.processes.size()), guest.note, now(), world_.sandbox_of(guest).is_frozen};
  if (world_.dice.percent(60)) return;  // The command runs until its timeout.
  programs_.push_back(after(world_.dice.up_to(kTimeout / 2), [&command, &guest] {
    if (guest.is_dead) return;
    command.reset();
    guest.exit(0);
  }));
}

void Life::time_out_command(FakeGuest& guest) {
  const std::optional<RunningCommand> command = std::exchange(world_.sandbox_of(guest).command, std::nullopt);
  if (!command) return;
  world_.check(now() >= command->began + kTimeout, "a command was killed before its timeout");
  if (command->began < began_) ++world_.events["an adopted command's timeout"];
  guest.exit(128 + SIGKILL);
}

void Life::serve(Task<> call) {
  ++calls_;
  spawn(loop_.get_executor(), count_call(std::move(call)));
}

Task<> Life::count_call(Task<> call) {
  co_await std::move(call);
  --calls_;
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
    record_commits_.restart();
    if (steps_left_ == 0) return crash();
    // Commits go first, one at a time, as a synced one and a later one could complete in either order.
    if (commits_.run() == 0 && loop_.poll_one() == 0 && record_commits_.run() == 0) break;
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
  backend.teardown_time = world_.dice.up_to(world_.fault("a slow teardown", 5) ? kSlowTeardown : 20ms);
}

void Life::note_start(SandboxId id) {
  world_.check(world_.on_host.emplace(id, HostSandbox{{}, now()}).second, fmt::format("the id {} was used twice", id));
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
  check_tenants();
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
  std::vector<HostSandbox*> running;
  for (auto& [id, sandbox] : world_.on_host) {
    if (sandbox.is_running()) running.push_back(&sandbox);
  }
  std::deque<FakeGuest>& guests = world_.dice.percent(50) ? local_.guests : rented_.guests;
  const std::size_t newer = world_.dice.below(kMostOnHost);
  if (!bases_.bases.empty() && world_.fault("a lost zygote", 20)) {
    bases_.bases.back().die();
  } else if (newer < guests.size()) {
    FakeGuest& guest = guests[guests.size() - 1 - newer];
    guest.die();
    if (&guests == &rented_.guests && !guest.is_let_go) {
      for (const auto& [id, sandbox] : world_.in_cloud) {
        if (sandbox.guest == &guest) world_.destroyed.insert(sandbox.name);
      }
    }
  }
  for (HostSandbox* sandbox : running) {
    if (!sandbox->is_running()) sandbox->struck = now();
  }
}

void Life::lose_the_worker() {
  for (const auto& [id, sandbox] : world_.on_host) {
    // As on a worker without disks, whose files are in memory.
    if (sandbox.name.empty() || !sandbox.is_running() || !world_.fault("files lost with the worker", 20)) continue;
    world_.worker.saved.erase(sandbox.name);
    world_.destroyed.insert(sandbox.name);
  }
  end_worker(world_);
  if (is_over_) return;
  for (FakeGuest& guest : local_.guests) guest.die();
  for (FakeBase& base : bases_.bases) base.die();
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

void Life::stop(Departure how, bool is_cut_short) {
  set_ledger_broken(false);
  if (std::exchange(is_stopping_, true)) return;
  departure_ = how;
  spawn(loop_.get_executor(), shut_down(is_cut_short));
}

Task<> Life::shut_down(bool is_cut_short) {
  takes_calls_ = is_cut_short;
  // The daemon lets its sandboxes go only when no request is waiting for the room that they still take.
  while (!is_cut_short && (calls_ > 0 || (sandboxes_.count() > 0 && scheduler_.queued() > 0)))
    co_await sleep(*this, 50ms);
  for (Request& request : world_.requests) {
    if (is_cut_short && request.life == number_) request.cancel.request_stop();
  }
  has_departed_ = true;
  for (auto& [id, sandbox] : world_.on_host) {
    if (departure_ == Departure::stop && sandbox.is_running()) sandbox.struck = now();
  }
  for (const auto& [id, sandbox] : world_.in_cloud) {
    if (departure_ == Departure::stop) world_.destroyed.insert(sandbox.name);  // It can be neither saved nor paused.
  }
  sandboxes_.depart(departure_);
  giving_up_.request_stop();
  co_await scheduler_.drain();
  takes_calls_ = false;
  while (calls_ > 0) co_await sleep(*this, 50ms);
  co_await cloud_.unprovision();
  const auto written = co_await meter_->finish();
  co_await records_.finish();
  world_.check(written && local_.alive + rented_.alive + bases_.alive == 0, "a stop left something undone");
  has_stopped_ = true;
}

void Life::crash() {
  ++world_.events["a crash"];
  world_.crashes[number_] = {broken_since_.value_or(now()) - Meter::kHeartbeat, now()};
  end();
}

void Life::end() {
  is_over_ = true;
  worker_.close(/*stops_worker=*/has_stopped_ && departure_ == Departure::stop);
  meter_.reset();
  ledger_queue_.reset();
  ledger_.reset();
  if (broken_since_) world_.ledger.repair();
  world_.last_end = {broken_since_.value_or(now()) - Meter::kHeartbeat, now()};
  for (auto& [id, sandbox] : world_.in_cloud) {
    if (!sandbox.name.empty() && sandbox.is_running(now())) {
      sandbox.is_between_daemons = true;
    } else {
      sandbox.is_disturbed |= sandbox.ends >= world_.last_end.from - (4 * kUsualLatency);
      sandbox.has_guest_ended = true;
    }
    sandbox.guest = nullptr;
  }
}

}  // namespace sandfleet::test
