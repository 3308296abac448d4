#include "tests/simulation/story.hpp"

namespace sandfleet::test {
namespace {

double usd_told(World& world, const std::string& tenant) {
  double usd = 0;
  for (Request& request : world.requests) {
    if (request.tenant != tenant || !request.answer || !request.answer->is_done()) continue;
    if (const OrRefusal<RunResult>& answer = request.answer->get()) usd += answer->cost_usd;
  }
  return usd;
}

}  // namespace

Story::Story(std::uint64_t seed) : world_(seed, [this] { daemon().settle(); }) {
  world_.cloud_budget_usd = 70 + world_.dice.below(400);
  begin_life();
}

void Story::begin_life() { lives_.emplace_back(world_, static_cast<int>(lives_.size()) + 1); }

void Story::await_end() {
  for (int second = 0; second < 60 && !daemon().is_over(); ++second) world_.clock.advance(1s);
  world_.check(daemon().is_over(), "a stop did not end");
}

World& Story::play() {
  const int calls_percent = world_.dice.percent(30) ? 0 : 70;  // Some stories leave all the room to runs.
  for (int turn = 0; turn < 60; ++turn) {
    if (daemon().is_over()) {
      const Duration gap = world_.dice.up_to(world_.dice.percent(70) ? 2s : 80s);
      world_.clock.advance(gap / 2);
      if (world_.fault("a worker killed in a gap", 15)) daemon().lose_the_worker();
      world_.clock.advance(gap / 2);
      begin_life();
    }
    act();
    if (daemon().takes_calls() && world_.dice.percent(calls_percent)) {
      if (world_.fault("a kill during a call", 4)) daemon().crash_after(world_.dice.below(25));
      clients_.call(daemon());
    }
    world_.clock.advance(world_.dice.up_to(world_.dice.percent(60) ? 20ms : 1500ms));
    observe();
  }
  world_.has_faults = false;
  if (!daemon().is_over()) daemon().stop(Departure::restart);
  await_end();
  if (!daemon().is_over()) return world_;
  begin_life();
  world_.clock.advance(3s);
  observe();
  clients_.check_holdings(daemon());
  clients_.delete_all(daemon());
  daemon().stop(Departure::restart);
  await_end();
  clients_.check_costs();
  return world_;
}

void Story::observe() {
  if (!daemon().is_serving()) return;
  clients_.observe(daemon());
  daemon().check_tenants();
}

void Story::stop_daemon() {
  const Departure how = world_.fault("a Ctrl-C", 30) ? Departure::stop : Departure::restart;
  daemon().stop(how, world_.fault("a drain that is cut short", 50));
}

void Story::act() {
  if (world_.fault("a kill", 3)) daemon().crash_after(world_.dice.below(60));
  if (world_.fault("a lost sandbox", 8)) daemon().lose_a_sandbox();
  if (world_.fault("a killed worker", 1)) daemon().lose_the_worker();
  if (world_.fault("a client that leaves", 8) && !world_.requests.empty()) {
    Request& last = world_.requests.back();
    if (last.life == std::ssize(lives_)) last.cancel.request_stop();
  }
  if (world_.dice.percent(75)) return submit_run();
  if (daemon().is_stopping()) return;
  if (world_.fault("a stop", 12)) return stop_daemon();
  // A long-lived sandbox's expiry is a date, which a step would move.
  const bool may_step = daemon().sandboxes().count() == 0 && !daemon().has_calls();
  if (may_step && world_.fault("a step of the clock", 20)) return step_clock();
  world_.clock.advance({});
  if (!daemon().is_over()) daemon().set_ledger_broken(world_.fault("a ledger that cannot be written", 12));
}

void Story::submit_run() {
  constexpr std::array kTemplates{"own", "either", "either", "rented"};
  RunRequest run{.template_name = kTemplates.at(world_.dice.below(kTemplates.size())),
                 .code = std::to_string(world_.requests.size())};
  run.id = "run_" + run.code;
  constexpr std::array kTenants{kLimitedTenant, kLimitedTenant, kThriftyTenant, "other", "other"};
  run.payer.tenant = kTenants.at(world_.dice.below(kTenants.size()));
  if (world_.dice.percent(15)) run.longest_wait = world_.dice.up_to(1s);
  Request& request = world_.requests.emplace_back();
  request.tenant = run.payer.tenant;
  request.is_over_budget = request.tenant == kThriftyTenant && usd_told(world_, request.tenant) > kThriftyUsdPerMonth;
  daemon().submit(std::move(run), request);
}

// Nothing can tell a step from time that has passed, unless a daemon lives to commit after it.
void Story::step_clock() {
  daemon().set_ledger_broken(false);
  if (daemon().is_over() || daemon().is_doomed()) return;
  world_.clock.step_wall_time(world_.dice.up_to(20min) - 10min);
  world_.skews.push_back(std::chrono::abs(world_.clock.to_wall_time({}) - world_.true_time_at_boot));
  world_.clock.advance(Meter::kHeartbeat);
}

}  // namespace sandfleet::test
