#include "scheduler/meter.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

namespace sandfleet {

Meter::Meter(Executor executor, Clock& clock, Ledger& ledger, Calendar calendar)
    : executor_(std::move(executor)),
      clock_(clock),
      next_id_(ledger.first_free_sandbox_id()),
      tenant_spend_(calendar, clock.wall_time(), ledger.opening_balance().tenants_today,
                    ledger.opening_balance().tenants_this_month),
      heartbeat_(clock.after(kHeartbeat, [this] { beat(); })),
      soon_(clock.make_alarm([this] {
        if (is_commit_due_) submit({});
      })),
      writer_(ledger) {}

SandboxId Meter::open(const Template& spec, double usd_per_second, SandboxState state) {
  const SandboxId id = next_id_++;
  OpenInterval& interval = open_[id];
  interval.row = {.sandbox = id, .state = state, .usd_per_second = usd_per_second};
  begin(interval, clock_.now());
  pending_.sandboxes.push_back({.id = id,
                                .template_name = spec.name,
                                .backend = spec.backend,
                                .vcpus = spec.limits.cpu,
                                .memory_bytes = spec.limits.memory_bytes,
                                .created = interval.row.start});
  return id;
}

void Meter::resume(const LeftRunning& left) {
  const SandboxId id = left.cloud_sandbox.id;
  OpenInterval& interval = open_[id];
  interval.row = {id, left.sequence, SandboxState::stopping, left.since, {}, left.usd_per_second};
  interval.began = clock_.to_instant(left.since);
  interval.expires = clock_.to_instant(left.cloud_sandbox.expires);
}

void Meter::note_cloud_sandbox(CloudSandboxRow rental, bool must_survive_power_cut) {
  OpenInterval& interval = open_.at(rental.id);
  interval.expires = clock_.to_instant(rental.expires);
  interval.cloud_sandbox = rental;
  pending_.cloud_sandboxes.push_back(std::move(rental));
  pending_.must_survive_power_cut |= must_survive_power_cut;
  commit_soon();
}

void Meter::restate(SandboxId id, Instant began, double usd_per_second) {
  OpenInterval& interval = open_.at(id);
  interval.row.start += began - interval.began;
  interval.began = began;
  interval.row.usd_per_second = usd_per_second;
  newly_open_.push_back(id);
  commit_soon();
}

Meter::Charge Meter::enter(SandboxId id, SandboxState state, double usd_per_second, Attribution payer) {
  OpenInterval& interval = open_.at(id);
  const int sequence = interval.row.sequence + 1;
  const Instant now = clock_.now();
  const Charge charge = end(interval, now);
  interval.row = {
      .sandbox = id, .sequence = sequence, .state = state, .usd_per_second = usd_per_second, .payer = std::move(payer)};
  begin(interval, now);
  return charge;
}

Meter::Charge Meter::shift(SandboxId id, SandboxState state) {
  const IntervalRow& row = open_.at(id).row;
  return enter(id, state, row.usd_per_second, row.payer);
}

Meter::Charge Meter::charge_so_far(SandboxId id) const { return charge_until(open_.at(id), clock_.now()); }

Meter::Charge Meter::charge_until(const OpenInterval& interval, Instant now) {
  const Duration time = std::max(Duration(0), std::min(now, interval.expires) - interval.began);
  return {time, to_seconds(time) * interval.row.usd_per_second};
}

void Meter::close(SandboxId id, std::string reason, Instant ended, double rounding_usd) {
  const Charge charge = end(open_.at(id), ended);
  open_.erase(id);
  IntervalRow& last = pending_.intervals.back();
  if (rounding_usd > 0) {
    last.duration = std::max(charge.time, Duration(1));
    last.usd_per_second = (charge.usd + rounding_usd) / to_seconds(*last.duration);
  }
  pending_.ends.push_back({id, last.start + last.duration.value_or(charge.time), std::move(reason)});
  commit_soon();
}

void Meter::record(RunKeyRow key) {
  pending_.must_survive_power_cut |= !key.run_id.empty();  // A row that frees its key may be lost without harm.
  pending_.run_keys.push_back(std::move(key));
}

void Meter::begin(OpenInterval& interval, Instant now) {
  interval.began = now;
  interval.usd_in_tenant_spend = 0;
  interval.row.start = clock_.wall_time();
  if (newly_open_.empty() || newly_open_.back() != interval.row.sandbox) newly_open_.push_back(interval.row.sandbox);
  commit_soon();
}

Meter::Charge Meter::end(OpenInterval& interval, Instant now) {
  const Charge charge = charge_until(interval, now);
  add_to_tenant_spend(interval, charge.usd);
  interval.row.duration = charge.time;
  pending_.intervals.push_back(std::move(interval.row));
  return charge;
}

Task<tl::expected<void, std::string>> Meter::commit() {
  Condition committed;
  std::optional<std::string> failure;
  submit([&] {
    failure = failure_;
    committed.notify();
  });
  co_await committed.wait();
  if (failure) co_return tl::make_unexpected(*failure);
  co_return tl::expected<void, std::string>();
}

void Meter::commit_soon() {
  if (!std::exchange(is_commit_due_, true)) soon_->set(clock_.now() + std::chrono::milliseconds(10));
}

Task<tl::expected<void, std::string>> Meter::finish() {
  heartbeat_.reset();
  return commit();
}

// Reports and recovery measure an open interval by the date, and would count a step of it as time.
void Meter::follow_clock_step() {
  const WallTime at_boot = clock_.to_wall_time({});
  if (std::chrono::abs(at_boot - wall_time_at_boot_) < std::chrono::milliseconds(250)) return;
  wall_time_at_boot_ = at_boot;
  for (auto& [id, interval] : open_) {
    interval.row.start = clock_.to_wall_time(interval.began);
    newly_open_.push_back(id);
    if (!interval.cloud_sandbox) continue;
    interval.cloud_sandbox->expires = clock_.to_wall_time(interval.expires);
    pending_.cloud_sandboxes.push_back(*interval.cloud_sandbox);
  }
}

void Meter::submit(std::function<void()> done) {
  follow_clock_step();
  // An interval is written while open only if it is still open now, which a short run's never is.
  for (const SandboxId id : newly_open_) {
    if (const auto found = open_.find(id); found != open_.end()) pending_.intervals.push_back(found->second.row);
  }
  newly_open_.clear();
  is_commit_due_ = false;
  pending_.heartbeat = clock_.wall_time();  // With every commit, so that no row is later than its session.

  writer_.submit(std::exchange(pending_, {}), [this, loop = asio::make_work_guard(executor_),
                                               done = std::move(done)](const std::optional<std::string>& failure) {
    asio::post(loop.get_executor(), [this, done, failure] {
      if (failure && !failure_) spdlog::error("cannot write the ledger, so runs are refused: {}", *failure);
      if (!failure && failure_) spdlog::info("the ledger can be written again");
      failure_ = failure;
      if (done) done();
    });
  });
}

void Meter::add_to_tenant_spend(OpenInterval& interval, double usd) {
  const std::string& tenant = interval.row.payer.tenant;
  if (!tenant.empty())
    tenant_spend_.add(tenant, usd - std::exchange(interval.usd_in_tenant_spend, usd), clock_.wall_time());
}

void Meter::beat() {
  const Instant now = clock_.now();
  for (auto& [id, interval] : open_) add_to_tenant_spend(interval, charge_until(interval, now).usd);
  submit({});
  heartbeat_->set(clock_.now() + kHeartbeat);
}

}  // namespace sandfleet
