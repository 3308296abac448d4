#include "scheduler/metering/meter.hpp"

#include <cassert>

#include "core/unseen_end.hpp"

namespace sandfleet {

Meter::Meter(Clock& clock, LedgerQueue& queue, Ledger& ledger, Calendar calendar)
    : clock_(clock),
      queue_(queue),
      next_id_(ledger.first_free_sandbox_id()),
      tenant_spend_(calendar, clock.wall_time(), ledger.opening_balance().tenants_today,
                    ledger.opening_balance().tenants_this_month),
      heartbeat_(clock.after(kHeartbeat, [this] { beat(); })) {
  for (const auto& [id, kept] : ledger.opening_balance().kept) {
    open_[id] = {.row = kept.row, .began = clock.to_instant(kept.row.start)};
    inherited_[id] = kept;
  }
  queue.before_each_commit([this] { queue_open_intervals(); });
}

SandboxId Meter::open(const Template& spec, double usd_per_second, SandboxState state, Attribution payer) {
  const SandboxId id = next_id_++;
  OpenInterval& interval = open_[id];
  interval.row = {.sandbox = id, .state = state, .usd_per_second = usd_per_second, .payer = std::move(payer)};
  begin(interval, clock_.now());
  queue_.batch().sandboxes.push_back({.id = id,
                                      .template_name = spec.name,
                                      .backend = spec.backend,
                                      .vcpus = spec.limits.cpu,
                                      .memory_bytes = spec.limits.memory_bytes,
                                      .created = interval.row.start});
  return id;
}

void Meter::resume(const LeftRunning& left) {
  const SandboxId id = left.cloud_sandbox.id;
  assert(id < next_id_);
  const bool is_kept = open_.contains(id);
  OpenInterval& interval = open_[id];
  if (!is_kept) interval.row = {id, left.sequence, SandboxState::stopping, left.since, {}, left.usd_per_second};
  interval.began = clock_.to_instant(left.since);
  interval.expires = clock_.to_instant(left.cloud_sandbox.expires);
}

void Meter::note_cloud_sandbox(CloudSandboxRow row, bool must_survive_power_cut) {
  OpenInterval& interval = open_.at(row.id);
  interval.expires = clock_.to_instant(row.expires);
  interval.cloud_sandbox = row;
  queue_.batch().cloud_sandboxes.push_back(std::move(row));
  queue_.batch().must_survive_power_cut |= must_survive_power_cut;
  queue_.commit_soon();
}

void Meter::correct(SandboxId id, Instant began, double usd_per_second) {
  OpenInterval& interval = open_.at(id);
  interval.row.start += began - interval.began;
  interval.began = began;
  interval.row.usd_per_second = usd_per_second;
  unwritten_.push_back(id);
  queue_.commit_soon();
}

Meter::Charge Meter::enter(SandboxId id, SandboxState state, double usd_per_second, Attribution payer) {
  OpenInterval& interval = open_.at(id);
  assert(interval.row.state != SandboxState::stopping && "stopping is the last state of a sandbox");
  assert(usd_per_second >= 0);
  assert((payer.tenant.empty() || state == SandboxState::busy || state == SandboxState::paused) &&
         "a tenant pays only for a lease");
  const int sequence = interval.row.sequence + 1;
  const Instant now = clock_.now();
  const Charge charge = end(interval, now);
  interval.row = {
      .sandbox = id, .sequence = sequence, .state = state, .usd_per_second = usd_per_second, .payer = std::move(payer)};
  begin(interval, now);
  return charge;
}

Meter::Charge Meter::change_state(SandboxId id, SandboxState state) {
  const IntervalRow& row = open_.at(id).row;
  return enter(id, state, row.usd_per_second, row.payer);
}

Meter::Charge Meter::change_rate(SandboxId id, double usd_per_second) {
  const IntervalRow& row = open_.at(id).row;
  return enter(id, row.state, usd_per_second, row.payer);
}

Meter::Charge Meter::charge_so_far(SandboxId id) const { return charge_until(open_.at(id), clock_.now()); }

Meter::Charge Meter::charge_until(const OpenInterval& interval, Instant now) {
  const Duration time = std::max(Duration(0), std::min(now, interval.expires) - interval.began);
  return {time, to_seconds(time) * interval.row.usd_per_second};
}

void Meter::close(SandboxId id, std::string reason, Instant ended, double rounding_usd) {
  const Charge charge = end(open_.at(id), ended);
  open_.erase(id);
  inherited_.erase(id);
  IntervalRow& last = queue_.batch().intervals.back();
  if (rounding_usd > 0) {
    last.duration = std::max(charge.time, Duration(1));
    last.usd_per_second = (charge.usd + rounding_usd) / to_seconds(*last.duration);
  }
  queue_.batch().ends.push_back({id, last.start + last.duration.value_or(charge.time), std::move(reason)});
  queue_.commit_soon();
}

double Meter::note_adopted(SandboxId id) {
  const auto found = inherited_.find(id);
  return found == inherited_.end() ? 0 : confirm(found->second, found->second.row.start);
}

void Meter::settle(SandboxId id, std::string reason, std::optional<WallTime> unseen_end) {
  const auto found = inherited_.find(id);
  if (found == inherited_.end()) return close(id, std::move(reason));
  KeptInterval& kept = found->second;
  if (unseen_end == kNoAnswer) unseen_end = kept.presumed_end;
  if (!unseen_end) {
    confirm(kept, kept.row.start);
    return close(id, std::move(reason));
  }

  const IntervalRow& stopping = open_.at(id).row;
  // A sandbox that no backend could adopt comes here straight from its lease.
  if (stopping.state != SandboxState::stopping) enter(id, SandboxState::stopping, 0);
  const WallTime ended = std::min(std::max(*unseen_end, kept.last_seen), stopping.start);
  const Period counted_of_gap{ended, kept.presumed_end.value_or(kept.row.start)};
  const Period counted_since{std::max(ended, kept.row.start), stopping.start};
  for (const Period& period : {counted_of_gap, counted_since}) {
    tenant_spend_.take_back(kept.row.payer.tenant, period, kept.row.usd_per_second);
  }
  if (kept.presumed_end && ended < kept.row.start) reason = "no_daemon";
  confirm(kept, ended);
  close(id, std::move(reason));
  SandboxEnd& end = queue_.batch().ends.back();
  end.ended = ended;
  end.is_backdated = true;
}

// Counts what the sandbox ran of the gap past its presumed end, and returns the cost of that.
double Meter::confirm(KeptInterval& kept, WallTime ran_until) {
  const WallTime counted_until = std::exchange(kept.presumed_end, std::nullopt).value_or(kept.row.start);
  const Period overtime = overlap({counted_until, kept.row.start}, {counted_until, ran_until});
  tenant_spend_.add_late(kept.row.payer.tenant, overtime, kept.row.usd_per_second);
  const Period ran{kept.last_seen, std::min(ran_until, kept.row.start)};
  queue_.batch().confirmed_leases.push_back({kept.row.sandbox, kept.row.sequence, ran, overtime.length()});
  queue_.commit_soon();
  return to_seconds(overtime.length()) * kept.row.usd_per_second;
}

void Meter::begin(OpenInterval& interval, Instant now) {
  interval.began = now;
  interval.usd_in_tenant_spend = 0;
  interval.row.start = clock_.wall_time();
  if (unwritten_.empty() || unwritten_.back() != interval.row.sandbox) unwritten_.push_back(interval.row.sandbox);
  queue_.commit_soon();
}

Meter::Charge Meter::end(OpenInterval& interval, Instant now) {
  const Charge charge = charge_until(interval, now);
  add_to_tenant_spend(interval, charge.usd);
  interval.row.duration = charge.time;
  queue_.batch().intervals.push_back(std::move(interval.row));
  return charge;
}

Task<tl::expected<void, std::string>> Meter::finish() {
  heartbeat_.reset();
  return queue_.commit();
}

// Reports and recovery measure an open interval by the date. When the date is stepped, they would count the step as
// time, so the open intervals are dated anew.
void Meter::follow_clock_step() {
  const WallTime at_boot = clock_.to_wall_time({});
  if (std::chrono::abs(at_boot - wall_time_at_boot_) < std::chrono::milliseconds(250)) return;
  wall_time_at_boot_ = at_boot;
  for (auto& [id, interval] : open_) {
    interval.row.start = clock_.to_wall_time(interval.began);
    unwritten_.push_back(id);
    if (!interval.cloud_sandbox) continue;
    interval.cloud_sandbox->expires = clock_.to_wall_time(interval.expires);
    queue_.batch().cloud_sandboxes.push_back(*interval.cloud_sandbox);
  }
}

void Meter::queue_open_intervals() {
  follow_clock_step();
  // An interval is written while open only if it is still open now, which a short run's seldom is.
  for (const SandboxId id : unwritten_) {
    if (const auto found = open_.find(id); found != open_.end()) queue_.batch().intervals.push_back(found->second.row);
  }
  unwritten_.clear();
}

void Meter::add_to_tenant_spend(OpenInterval& interval, double usd) {
  const std::string& tenant = interval.row.payer.tenant;
  if (!tenant.empty())
    tenant_spend_.add(tenant, usd - std::exchange(interval.usd_in_tenant_spend, usd), clock_.wall_time());
}

void Meter::beat() {
  const Instant now = clock_.now();
  for (auto& [id, interval] : open_) add_to_tenant_spend(interval, charge_until(interval, now).usd);
  queue_.commit_now();
  heartbeat_->set(clock_.now() + kHeartbeat);
}

}  // namespace sandfleet
