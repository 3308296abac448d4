#include "scheduler/pools/pool.hpp"

#include <fmt/core.h>

#include <cassert>

namespace sandfleet {

// Only a snapshot's pool, or one with bases, can be on demand. Other backends pull an image or check a key ahead of the
// first run, and a template with several backends must know at all times which of them work.
SizingGoal sizing_goal(const Template& spec, const Site& site) {
  const int warm_min = site.traits().is_billed_by_provider() ? spec.cloud_warm_min : spec.warm_min;
  const bool is_cheap_to_wake = spec.has_passing_pool() || site.base_maker(spec) != nullptr;
  const bool is_on_demand = warm_min == 0 && spec.backends.size() == 1 && is_cheap_to_wake;
  return {warm_min, spec.warm_max, spec.hit_target, is_on_demand};
}

Pool::Pool(std::shared_ptr<const Template> initial_spec, SiteState& site)
    : spec(std::move(initial_spec)), health(site.traits()), target(sizing_goal(*spec, site.site())), site_(site) {}

void Pool::begin_lease(std::int64_t bytes, Instant now) {
  ++leases_;
  count_busy(1, now);
  site_.book().add_lease(bytes);
}

void Pool::finish_lease(std::int64_t bytes, Instant now) {
  count_busy(-1, now);
  site_.book().remove_lease(bytes);
}

void Pool::count_busy(int change, Instant now) {
  busy_time_ = busy_time(now);
  counted_until_ = now;
  busy_ += change;
  assert(busy_ >= 0);
}

void Pool::begin_stop(std::int64_t bytes, Instant now) {
  ++stopping_;
  site_.book().begin_stop({1, bytes}, now);
}

void Pool::finish_stop(std::int64_t bytes) {
  --stopping_;
  assert(stopping_ >= std::ssize(outdated) && "outdated sandboxes count as stopping until they are gone");
  site_.book().finish_stop({1, bytes});
}

// Ready sandboxes normally still serve after a failed start. But where losses show late, what failed the start has
// likely broken them too. And with several sub-pools, the ready ones may be another tenant's.
bool Pool::is_failing() const {
  return health.failure() && (ready.empty() || site_.traits().confirms_slowly || sub_pools.size() > 1);
}

std::optional<std::string> Pool::shortage() const {
  const StartQueue* queue = site().start_queue();
  return queue == nullptr ? std::nullopt : queue->shortage(*spec);
}

std::optional<Refusal> Pool::budget_refusal() const {
  const StartLimits* limits = site().start_limits();
  return limits == nullptr ? std::nullopt : limits->budget_refusal(*spec);
}

std::optional<Refusal> Pool::refusal(Instant now, const SubPool* sub_pool) const {
  if (sub_pool != nullptr ? sub_pool->ready > 0 : !ready.empty()) return std::nullopt;
  const std::optional<StartFailure>& failure = health.failure();
  if (failure && failure->is_unavailable) {
    return Refusal{RefusalCode::template_unavailable,
                   fmt::format("template {} is unavailable: {}", spec->name, failure->cause)};
  }
  if (starting() > 0) return std::nullopt;
  const Duration until_retry = health.backoff().retry_at() - now;
  if (failure && health.backoff().is_persistent() && until_retry > Duration(0)) {
    return Refusal{RefusalCode::start_failed,
                   fmt::format("sandboxes of template {} fail to start: {}", spec->name, failure->cause),
                   whole_seconds(until_retry)};
  }
  // A sandbox that has just begun to stop is about to give back the money that was reserved for it.
  const bool expects_money = site_.book().has_stop_since(now - std::chrono::seconds(2));
  return expects_money ? std::nullopt : budget_refusal();
}

PoolView Pool::view(Instant now, bool is_ledger_writable) const {
  const Footprint each = footprint();
  const bool is_barred = !is_ledger_writable || health.is_unavailable() || budget_refusal();
  return {.ready = static_cast<int>(ready.size()),
          .starting = starting(),
          .may_start = is_barred ? 0 : health.backoff().allowance(starting(), now),
          .warm_bytes = each.warm_bytes,
          .lease_bytes = each.lease_bytes,
          .idle_usd_per_second = each.warm_usd_per_second,
          .wants_trial = wants_trial};
}

}  // namespace sandfleet
