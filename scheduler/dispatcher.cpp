#include "scheduler/dispatcher.hpp"

#include <fmt/core.h>

#include <cassert>

namespace sandfleet {
namespace {

// A refill would compete with the run for the CPU, so it waits until a short run has been answered.
constexpr Duration kRefillAfterGrant = std::chrono::milliseconds(5);

}  // namespace

Dispatcher::Dispatcher(const Parts& parts)
    : parts_(parts), wall_time_at_boot_(parts.clock.wall_time() - parts.clock.now().time_since_epoch()) {}

void Dispatcher::dispatch(DispatchScope scope) {
  const Instant now = parts_.clock.now();
  for (SiteState& site : parts_.registry.sites()) parts_.fleet.discard_expiring(site);
  parts_.queue.order_fairly();
  std::vector<Routed> line = route_waiters(now);
  if (scope == DispatchScope::also_refill) update_targets(now);
  for (SiteState& site : parts_.registry.sites()) dispatch_at(site, line, scope, now);

  if (scope == DispatchScope::waiters_only) parts_.maintenance.ring_by(now + kRefillAfterGrant);
  for (const Routed& routed : line) parts_.maintenance.ring_by(routed.deadline);
}

// Gives the waiters that have a pool to wait in, in the queue's order. The others are refused.
std::vector<Dispatcher::Routed> Dispatcher::route_waiters(Instant now) {
  WaitQueue& queue = parts_.queue;
  std::vector<Routed> line;
  line.reserve(queue.size());
  std::optional<RoutingRound> round;
  // The templates are asked first, as every walk of a full queue takes CPU from an overloaded host.
  const auto has_choice = [](const Waiter* waiter) { return waiter->pools->has_choice(); };
  if (parts_.registry.has_any_choice() && std::ranges::any_of(queue, has_choice))
    round.emplace(parts_.registry, now, !parts_.ledger.failure());

  for (auto position = queue.begin(); position != queue.end();) {
    Waiter& waiter = **position;
    const TemplatePools& pools = *waiter.pools;
    waiter.choice = {};
    SubPool* sub_pool = nullptr;
    if (!waiter.request.backend.empty()) {
      waiter.choice.pool = pools.on(waiter.request.backend);
    } else if (!pools.pools.empty()) {
      waiter.choice =
          round ? round->choose(pools, waiter.preference, now - waiter.arrived) : PoolChoice{pools.pools[0]};
    }
    if (waiter.choice.pool != nullptr) {
      assert(!waiter.choice.pool->is_dormant && "the scheduler wakes the pools of its waiters");
      sub_pool = &waiter.choice.pool->sub_pools.claim(waiter.tenant);
      // A waiter with a choice counts only where it is served, or a moment's overflow would fill a cloud's pool.
      if (waiter.is_new && !pools.has_choice()) count_arrival(waiter, *waiter.choice.pool, sub_pool->ready > 0);
    }
    std::optional<Refusal> refusal = refusal_for(waiter, sub_pool, now);
    waiter.is_new = false;
    if (!refusal) line.push_back({position, waiter.choice.pool, sub_pool, deadline_of(waiter)});
    position = refusal ? queue.answer(position, tl::make_unexpected(std::move(*refusal))) : std::next(position);
  }
  return line;
}

Instant Dispatcher::deadline_of(const Waiter& waiter) const {
  const Duration longest = parts_.settings.queue.wait;
  return waiter.arrived + std::min(longest, waiter.preference.longest_wait.value_or(longest));
}

std::optional<Refusal> Dispatcher::refusal_for(const Waiter& waiter, const SubPool* sub_pool, Instant now) const {
  if (const auto& failure = parts_.ledger.failure()) return ledger_refusal(*failure);
  if (waiter.choice.pool == nullptr) {
    const LeaseRequest& request = waiter.request;
    if (const auto pools = parts_.registry.find(request.template_name); !pools) return pools.error();
    return Refusal{RefusalCode::template_unavailable,
                   fmt::format("template {} no longer has the backend {}", request.template_name,
                               request.snapshot ? request.snapshot->taken_from.backend : request.backend)};
  }
  if (auto refusal = waiter.choice.pool->refusal(now, sub_pool)) return refusal;
  // However short its wait, a waiter gets one chance at a sandbox that is ready.
  if (now < deadline_of(waiter) || waiter.is_new) return std::nullopt;
  return timeout_refusal(waiter);
}

Refusal Dispatcher::timeout_refusal(const Waiter& waiter) const {
  const Pool& pool = *waiter.choice.pool;
  const SiteState& site = pool.site_state();
  std::optional<std::string> shortage = pool.shortage();
  if (!site.cpu_load().admits_run(waiter.request.payer.tenant))
    shortage = "the tenant's other runs keep the host's cores busy";
  if (pool.footprint().lease_bytes > site.room().most_lease_bytes)
    shortage = "long-lived sandboxes hold too much of the host's memory for a run of this size";
  const Duration allowed = deadline_of(waiter) - waiter.arrived;
  return {RefusalCode::queue_timeout,
          fmt::format("no sandbox was free within {} s ({}){}", to_seconds(allowed),
                      allowed == parts_.settings.queue.wait ? "queue.max_wait_s" : "the request's max_wait_s",
                      shortage ? ", as " + *shortage : ""),
          1};
}

void Dispatcher::count_arrival(Waiter& waiter, Pool& pool, bool is_hit) const {
  if (!std::exchange(waiter.is_counted, true)) pool.target.sizer().arrival(is_hit, sizing_time());
}

void Dispatcher::update_targets(Instant now) {
  for (const TemplatePools* pools : parts_.registry.templates_with_choice()) {
    const std::vector<PoolRole> roles = parts_.placement.roles(*pools);
    for (std::size_t index = 0; index < roles.size(); ++index) pools->pools[index]->target.set_role(roles[index]);
  }
  for (const SiteState& site : parts_.registry.sites()) {
    for (Pool* pool : site.active_pools()) pool->target.decide(sizing_time(now));
  }
}

void Dispatcher::dispatch_at(SiteState& site, std::vector<Routed>& line, DispatchScope scope, Instant now) {
  const std::vector<Routed*> here = waiters_to_plan_at(site, line);
  if (here.empty() && scope == DispatchScope::waiters_only) return;

  std::vector<PoolView> views = sub_pool_views_at(site, scope, now);
  std::vector<std::size_t> waiting;
  waiting.reserve(here.size());
  for (const Routed* routed : here) waiting.push_back(routed->sub_pool->view_index);
  SiteView room = site.room();
  room.idle_usd_per_second = idle_budget_at(site);
  const Dispatch plan = plan_dispatch(std::move(views), waiting, room, scope);

  for (const std::size_t granted : plan.grants) {
    Routed& routed = *here[granted];
    Waiter& waiter = **routed.position;
    // A run that waits for a core keeps its ready sandbox and its memory, as each dispatch plans them for it again.
    if (!waiter.is_long_lived && !site.cpu_load().admits_run(waiter.request.payer.tenant)) continue;
    parts_.queue.answer(routed.position, grant(waiter, *routed.pool, *routed.sub_pool));
    routed.deadline = Instant::max();
  }
  for (Pool* pool : site.active_pools()) carry_out(*pool, plan, now);

  if (plan.lacks_room && std::ranges::any_of(plan.pools, &Dispatch::PoolOrders::stop_base))
    site.book().bases().note_gave_way(now);
  if (plan.has_refilled) renew_zygotes_at(site, plan);
  if (plan.lacks_room && site.memory_grants() != nullptr) site.memory_grants()->note_waiting_run(plan.awaited_bytes);
  const StartLimits* limits = site.site().start_limits();
  if (limits != nullptr && limits->next_start_at() > now) parts_.maintenance.ring_by(limits->next_start_at());
}

// Of a tenant whose runs wait for a core, only so many are planned for as could be admitted. A long line of them would
// otherwise claim all the site's memory, and keep the pools from refilling.
std::vector<Dispatcher::Routed*> Dispatcher::waiters_to_plan_at(const SiteState& site, std::vector<Routed>& line) {
  std::map<std::string, int> admissions_left;
  if (line.size() > 1) admissions_left = site.cpu_load().most_admissions();
  std::vector<Routed*> waiters;
  for (Routed& routed : line) {
    if (&routed.pool->site_state() != &site) continue;
    const Waiter& waiter = **routed.position;
    const auto left = admissions_left.find(waiter.request.payer.tenant);
    if (left == admissions_left.end() || waiter.is_long_lived || left->second-- > 0) waiters.push_back(&routed);
  }
  return waiters;
}

PoolView Dispatcher::view_of(const Pool& pool, Instant now) const {
  const PoolTarget& target = pool.target;
  PoolView view = pool.view(now, !parts_.ledger.failure());
  view.target = is_closing(pool) ? 0 : target.wanted().size;
  // A failing pool must always want one more, or its ready sandboxes would leave no reason for the start that probes.
  if (!is_closing(pool) && target.role() == PoolRole::probing) view.target = view.ready + 1;
  view.warm_min = target.sizer().goal().warm_min;
  view.worth_of = [&target](int nth) { return target.sizer().worth_of(nth); };
  return view;
}

std::vector<PoolView> Dispatcher::sub_pool_views_at(SiteState& site, DispatchScope scope, Instant now) const {
  std::vector<PoolView> views;
  views.reserve(site.active_pools().size());
  for (Pool* pool : site.active_pools()) {
    const PoolView whole = view_of(*pool, now);
    if (scope == DispatchScope::also_refill)
      pool->sub_pools.share_target(whole.target, pool->target.sizer().goal().warm_max, now);
    pool->sub_pools.add_views(whole, site.site().capacity().bytes, site.book().bases().is_resting(now), views);
  }
  return views;
}

// The budget for idle sandboxes is one for all sites, so a site gets what the others' ready sandboxes leave of it.
double Dispatcher::idle_budget_at(const SiteState& site) const {
  if (!parts_.settings.idle_usd_per_second) return std::numeric_limits<double>::infinity();
  double left = *parts_.settings.idle_usd_per_second;
  for (const SiteState& other : parts_.registry.sites()) {
    if (&other == &site) continue;
    for (const Pool* pool : other.active_pools())
      left -= static_cast<double>(pool->ready.size()) * pool->footprint().warm_usd_per_second;
  }
  return std::max(0.0, left);
}

Lease Dispatcher::grant(Waiter& waiter, Pool& pool, SubPool& sub_pool) {
  assert((sub_pool.owner == kNoTenant || sub_pool.owner == waiter.tenant) && "a zygote's forks go to one tenant");
  const LeaseRequest& request = waiter.request;
  Lease::Grant grant{parts_.fleet.take(pool, sub_pool, request.payer), waiter.tenant_slot};
  grant.was_warm = grant.sandbox.ready_at <= waiter.arrived;
  count_arrival(waiter, pool, grant.was_warm);
  grant.placement = waiter.choice.reason;
  return make_lease(std::move(grant), request, waiter.is_long_lived);
}

Lease Dispatcher::make_lease(Lease::Grant grant, const LeaseRequest& request, bool is_long_lived) {
  const LeasedSandbox& leased = grant.sandbox;
  if (leased.spec->has_proxy()) grant.denials = log_denials(*leased.sandbox, request);
  if (!leased.spec->authority.empty()) leased.sandbox->use_credentials(credentials_of(leased.spec->name, request));
  grant.program_clock = std::make_shared<ProgramClock>(parts_.clock);
  leased.site->cpu_load().add(leased.id, *leased.sandbox, request.payer.tenant, leased.spec->limits.cpu,
                              /*is_run=*/!is_long_lived, grant.program_clock);
  return {parts_.fleet, std::move(grant)};
}

std::shared_ptr<const DenialLog> Dispatcher::log_denials(Sandbox& sandbox, const LeaseRequest& request) const {
  AuditRow common{
      .tenant = request.payer.tenant, .tool = request.payer.tool, .route = "network", .run_id = request.run_id};
  auto log = std::make_shared<DenialLog>(parts_.clock, parts_.ledger, std::move(common), request.mask);
  sandbox.on_denial([log](Denial denial) { log->add(std::move(denial)); });
  return log;
}

CredentialSource Dispatcher::credentials_of(const std::string& template_name, const LeaseRequest& request) const {
  const AuditRow common{.tenant = request.payer.tenant,
                        .tool = request.payer.tool,
                        .route = "credential",
                        .outcome = "used",
                        .run_id = request.run_id};
  return {.current_template =
              [this, template_name] {
                const OrRefusal<const TemplatePools*> pools = parts_.registry.find(template_name);
                return pools ? (*pools)->spec.get() : nullptr;
              },
          .on_use =
              [this, common](const std::string& key) {
                AuditRow row = common;
                row.at = parts_.clock.wall_time();
                row.destination = key;
                parts_.ledger.add(std::move(row));
                parts_.ledger.commit_soon();
              }};
}

void Dispatcher::carry_out(Pool& pool, const Dispatch& plan, Instant now) {
  int size = 0;
  std::optional<TargetReason> shortfall;
  for (SubPool& sub_pool : pool.sub_pools) {
    const Dispatch::PoolOrders& orders = plan.pools[sub_pool.view_index];
    carry_out_for(pool, sub_pool, orders);
    size += orders.share ? orders.share->size : sub_pool.share.target;
    if (orders.share) shortfall = orders.share->reason;
  }
  if (const Instant retry_at = pool.health.backoff().retry_at(); retry_at > now) parts_.maintenance.ring_by(retry_at);

  PoolTarget& target = pool.target;
  if (plan.has_refilled) target.set_share(shortfall ? std::optional(Target{size, *shortfall}) : std::nullopt);
  if (plan.lacks_room) target.sizer().set_held_down(true);
  parts_.fleet.discard_outdated(pool, plan.lacks_room || is_draining_ ? 0 : target.outdated_to_leave());
  if (target.is_replacing()) parts_.maintenance.ring_by(now + PoolTarget::kReplacementStep);
}

void Dispatcher::carry_out_for(Pool& pool, SubPool& sub_pool, const Dispatch::PoolOrders& orders) const {
  for (int i = 0; i < orders.cancel; ++i) parts_.starter.cancel_start(pool, sub_pool);
  for (int i = 0; i < orders.evict; ++i) parts_.fleet.evict(pool, sub_pool);
  if (orders.stop_base) sub_pool.stop_bases();
  if (orders.try_base) parts_.starter.try_base(pool, sub_pool);
  for (int i = 0; i < orders.start; ++i) parts_.starter.start(pool, sub_pool);
}

// Only a zygote that is in use is renewed, and only with room that the plan has left over.
void Dispatcher::renew_zygotes_at(const SiteState& site, const Dispatch& plan) const {
  for (Pool* pool : site.active_pools()) {
    for (SubPool& sub_pool : pool->sub_pools) {
      if (plan.pools[sub_pool.view_index].start > 0) parts_.starter.renew_zygote(*pool, sub_pool);
    }
  }
}

}  // namespace sandfleet
