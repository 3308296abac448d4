#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

// A teardown would compete with the run's reply for the CPU, so it waits this long unless others need the room.
constexpr Duration kTeardownAfterRelease = std::chrono::milliseconds(1);
constexpr Duration kMaintenancePeriod = std::chrono::seconds(1);

tl::unexpected<Refusal> refuse_as_draining() { return refuse(RefusalCode::draining, "the daemon is shutting down", 1); }

// After a refill, a pool with nothing starting is full, is failing, or has all that its site can give it.
bool has_finished_filling(const Pool& pool) {
  return pool.health.failure() || pool.shortage() || (pool.starting() == 0 && pool.provisions == 0);
}

bool has_warmed_up(const SiteState& site) {
  return std::ranges::all_of(site.active_pools(),
                             [](const Pool* pool) { return pool->is_on_demand() || has_finished_filling(*pool); });
}

void keep_to_slots(PlacementPreference& preference, const LongLivedSlots& slots) {
  preference.sites_to_avoid = slots.sites_to_avoid;
  if (slots.must_pause) preference.reason = PlacementReason::pinned;
  if (preference.prefers_host && slots.is_any_site_full) preference.reason = PlacementReason::overflow;
}

}  // namespace

Scheduler::Scheduler(const Executor& executor, Clock& clock, const Sites& sites, Meter& meter,
                     const std::vector<Template>& templates, SchedulerSettings settings, const LearnedTraffic& learned)
    : clock_(clock),
      ledger_(meter.queue()),
      settings_(std::move(settings)),
      tenants_(clock, meter.tenant_spend(), settings_.tenants),
      queue_(settings_.queue),
      maintenance_(clock, [this] { maintain(); }),
      fleet_(executor, clock, meter,
             {.changed = [this] { dispatch(DispatchScope::also_refill); },
              .released =
                  [this] {
                    maintenance_.ring_by(clock_.now() + (queue_.empty() ? kTeardownAfterRelease : Duration(0)));
                  }}),
      starter_(executor, clock, fleet_, ledger_, [this] { dispatch(DispatchScope::also_refill); }),
      registry_(sites_, fleet_, starter_),
      placement_(clock, registry_, settings_.placement, learned.placement),
      dispatcher_({clock, settings_, queue_, registry_, fleet_, starter_, placement_, ledger_, maintenance_}) {
  for (Site* site : sites) add_site(executor, *site);
  registry_.set_templates(templates, learned.pools, dispatcher_.sizing_time());
  maintenance_.ring_by(clock_.now());  // Not at once: the pools may fill only the room that adopted sandboxes leave.
}

void Scheduler::add_site(const Executor& executor, Site& site) {
  SiteState::Listeners listeners;
  listeners.base_gone = [this] { dispatch(DispatchScope::also_refill); };
  listeners.cpu_sampled = [this] {
    if (!queue_.empty() || dispatcher_.is_draining()) dispatch(DispatchScope::waiters_only);
  };
  listeners.long_lived_memory_changed = [this](bool is_overbooked) {
    if (!queue_.empty() || is_overbooked) maintenance_.ring_by(clock_.now());
  };
  sites_.emplace_back(executor, clock_, site, settings_, std::move(listeners));
}

Task<OrRefusal<Lease>> Scheduler::acquire(LeaseRequest request, std::stop_token cancel) {
  return wait_for_lease(std::move(request), /*long_lived=*/nullptr, std::move(cancel));
}

Task<OrRefusal<LongLivedLease>> Scheduler::acquire_long_lived(LeaseRequest request, bool must_pause,
                                                              std::stop_token cancel) {
  const OrRefusal<const TemplatePools*> pools = find_pools(request);
  if (!pools) co_return tl::make_unexpected(pools.error());
  OrRefusal<LongLivedSlots> slots =
      take_long_lived_slots(**pools, sites_, settings_.long_lived_share, must_pause, request.is_replacement);
  if (!slots) co_return tl::make_unexpected(std::move(slots.error()));
  OrRefusal<Lease> lease = co_await wait_for_lease(std::move(request), &*slots, std::move(cancel));
  if (!lease) co_return tl::make_unexpected(std::move(lease.error()));
  CapacityBook::LongLivedSlot slot = slots->by_site[&lease->site_state()];
  slots->by_site.clear();
  LongLivedLease granted{std::move(*lease), std::move(slot)};
  co_return granted;
}

bool Scheduler::is_short_of_long_lived_room(std::string_view template_name) const {
  const OrRefusal<const TemplatePools*> pools = registry_.find(template_name);
  return pools && is_share_nearly_taken(**pools, settings_.long_lived_share);
}

std::optional<LongLivedLease> Scheduler::adopt(AdoptionRequest request) {
  SiteState* site = registry_.find_site(request.spec.backend);
  if (site == nullptr) return std::nullopt;  // A cloud that has left the config, whose sandboxes the daemon has closed.
  std::unique_ptr<Sandbox> sandbox = site->site().adopt(request.id, request.spec, request.handle, request.is_paused);
  if (!sandbox) {
    site->site().close_unadopted(request.id);
    return std::nullopt;
  }
  Pool& pool = registry_.pool_for_adopted(request.spec, dispatcher_.sizing_time());
  Lease::Grant grant{.sandbox = fleet_.adopt(pool, request.id, std::move(sandbox), std::move(request.spec)),
                     .tenant_slot = tenants_.take_slot(request.payer.tenant),
                     .earlier_usd = request.earlier_usd};
  CapacityBook::LongLivedSlot slot;
  if (!site->traits().is_billed_by_provider())
    slot = site->book().take_long_lived_slot({1, site->site().footprint(*grant.sandbox.spec, std::nullopt).slot_bytes});
  Lease lease = dispatcher_.make_lease(std::move(grant), {.payer = std::move(request.payer)}, /*is_long_lived=*/true);
  lease.record_paused(request.is_paused);
  return LongLivedLease{std::move(lease), std::move(slot)};
}

SavedFiles* Scheduler::saved_files(const Template& spec) const {
  const SiteState* site = registry_.find_site(spec.backend);
  return site == nullptr ? nullptr : site->site().saved_files(spec);
}

void Scheduler::forget_snapshot(const std::string& name) { registry_.forget_snapshot(name, dispatcher_.sizing_time()); }

OrRefusal<const TemplatePools*> Scheduler::find_pools(const LeaseRequest& request) {
  return request.snapshot ? registry_.find(request.snapshot, dispatcher_.sizing_time())
                          : registry_.find(request.template_name);
}

OrRefusal<Tenants::Slot> Scheduler::admit(const LeaseRequest& request) {
  const OrRefusal<void> allowed = tenants_.check_template(request.payer.tenant, request.template_name);
  if (!allowed && !request.is_template_waived) return tl::make_unexpected(allowed.error());
  if (!request.is_replacement) return tenants_.admit(request.payer.tenant);
  return tenants_.check_budget(request.payer.tenant).map([&] { return tenants_.take_slot(request.payer.tenant); });
}

// `long_lived` is null for a run.
Task<OrRefusal<Lease>> Scheduler::wait_for_lease(LeaseRequest request, const LongLivedSlots* long_lived,
                                                 std::stop_token cancel) {
  if (dispatcher_.is_draining()) co_return refuse_as_draining();
  const OrRefusal<const TemplatePools*> pools = find_pools(request);
  if (!pools) co_return tl::make_unexpected(pools.error());
  OrRefusal<Tenants::Slot> slot = admit(request);
  if (!slot) co_return tl::make_unexpected(std::move(slot.error()));

  PlacementPreference preference = placement_.next_preference(**pools);
  preference.longest_wait = request.longest_wait;
  if (long_lived != nullptr) keep_to_slots(preference, *long_lived);

  const TenantId tenant = tenants_.id_of(request.payer.tenant);
  Waiter waiter{.request = std::move(request),
                .is_long_lived = long_lived != nullptr,
                .tenant_slot = std::move(*slot),
                .tenant = tenant,
                .pools = *pools,
                .preference = std::move(preference),
                .arrived = clock_.now()};
  const auto position = enqueue(waiter);
  const std::stop_callback on_cancel(cancel, [&] {
    if (waiter.answer) return;
    queue_.answer(position, refuse(RefusalCode::cancelled, "the run was cancelled before it started", 1));
    maintenance_.ring_by(clock_.now());
  });
  while (!waiter.answer) co_await waiter.answered.wait();
  co_return std::move(*waiter.answer);
}

// The queue's limits are for requests that have to wait, so one that may find a sandbox ready gets a dispatch first.
// The waiter may have its answer on return, and the position is then void.
WaitQueue::Position Scheduler::enqueue(Waiter& waiter) {
  wake_pools_of(*waiter.pools);
  const bool may_hit = std::ranges::any_of(waiter.pools->pools, [](const Pool* pool) { return !pool->ready.empty(); });
  const auto position = queue_.add(waiter);
  if (!may_hit) queue_.push_out_others(*waiter.tenant_slot);
  if (may_hit || !queue_.excess()) dispatch(DispatchScope::waiters_only);
  if (waiter.answer) return position;
  queue_.push_out_others(*waiter.tenant_slot);
  if (auto refusal = queue_.excess()) queue_.answer(position, tl::make_unexpected(std::move(*refusal)));
  return position;
}

void Scheduler::wake_pools_of(const TemplatePools& pools) {
  for (Pool* pool : pools.pools) {
    if (pool->is_on_demand()) registry_.dormancy().wake(*pool, dispatcher_.sizing_time());
    if (pool->home != nullptr) registry_.dormancy().wake(*pool->home, dispatcher_.sizing_time());
  }
}

// Maintenance also follows every run, and one review a second is enough.
void Scheduler::review_dormancy() {
  const WallTime now = dispatcher_.sizing_time();
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  if (std::exchange(dormancy_reviewed_in_, second) == second) return;
  for (const Waiter* waiter : queue_) wake_pools_of(*waiter->pools);
  registry_.dormancy().review(now);
}

void Scheduler::dispatch(DispatchScope scope) {
  dispatcher_.dispatch(scope);
  has_warmed_up_ =
      has_warmed_up_ || (scope == DispatchScope::also_refill && std::ranges::all_of(sites_, has_warmed_up));
  if (dispatcher_.is_draining()) dispatched_.notify();
}

// Runs at each whole second of the sizers' time, and sooner when a teardown, a refill or a deadline is due.
void Scheduler::maintain() {
  maintenance_.forget_requests();
  const Duration into_period = dispatcher_.sizing_time().time_since_epoch() % kMaintenancePeriod;
  maintenance_.ring_by(clock_.now() + kMaintenancePeriod - into_period);
  fleet_.tear_down_released();
  registry_.delete_forgotten_pools();
  if (registry_.has_any_choice()) {
    for (const Waiter* waiter : queue_) {
      if (waiter->choice.pool != nullptr && waiter->pools->has_choice()) starter_.note_if_hung(*waiter->choice.pool);
    }
  }
  placement_.observe_load();
  if (!dispatcher_.is_draining()) {
    review_dormancy();
    for (const SiteState& site : sites_) {
      for (Pool* pool : site.active_pools()) starter_.retry_if_unavailable(*pool);
    }
  }
  dispatch(DispatchScope::also_refill);
}

OrRefusal<PoolStatus> Scheduler::hint(std::string_view template_name, int runs, Duration within,
                                      const std::string& tenant) {
  if (dispatcher_.is_draining()) return refuse_as_draining();
  return registry_.find(template_name).map([&](const TemplatePools* pools) {
    wake_pools_of(*pools);
    Pool& pool = *std::ranges::min(pools->pools, {}, [](const Pool* each) { return each->target.role(); });
    pool.target.sizer().hint(runs, within, dispatcher_.sizing_time());
    if (tenant != kOperator) pool.sub_pools.note_hint(tenants_.id_of(tenant), runs, within, clock_.now());
    dispatch(DispatchScope::also_refill);
    return status_of(pool, dispatcher_.is_closing(pool));
  });
}

void Scheduler::reload(const std::vector<Template>& templates, const SchedulerSettings& settings) {
  if (dispatcher_.is_draining()) return;
  settings_ = settings;
  placement_.reload(settings.placement);
  registry_.set_templates(templates, /*learned=*/{}, dispatcher_.sizing_time());
  for (const Waiter* waiter : queue_) wake_pools_of(*waiter->pools);  // Their templates may have new pools.
  dispatch(DispatchScope::also_refill);
}

OrRefusal<const Template*> Scheduler::find_template(std::string_view name) const {
  return registry_.find(name).map([](const TemplatePools* pools) { return pools->spec.get(); });
}

bool Scheduler::is_on_demand(std::string_view template_name) const {
  const OrRefusal<const TemplatePools*> pools = registry_.find(template_name);
  return pools && std::ranges::any_of((*pools)->pools, &Pool::is_on_demand);
}

std::vector<PoolStatus> Scheduler::pools() const {
  std::vector<PoolStatus> statuses;
  for (const Pool& pool : registry_.pools()) {
    if (!pool.is_removed || !pool.is_empty()) statuses.push_back(status_of(pool, dispatcher_.is_closing(pool)));
  }
  return statuses;
}

std::optional<std::string> Scheduler::unready_reason() const {
  if (dispatcher_.is_draining() || is_drain_announced_) return "draining";
  if (const auto& failure = ledger_.failure()) return ledger_refusal(*failure).detail;
  if (!has_warmed_up_) return "the pools are filling";
  return std::nullopt;
}

Task<> Scheduler::drain() {
  dispatcher_.begin_drain();
  dispatch(DispatchScope::also_refill);
  while (!queue_.empty()) co_await dispatched_.wait();
  registry_.abandon_starts();
  const auto is_sampling = [](const SiteState& site) { return site.cpu_load().is_sampling(); };
  while (!registry_.is_empty() || std::ranges::any_of(sites_, is_sampling)) co_await dispatched_.wait();
}

}  // namespace sandfleet
