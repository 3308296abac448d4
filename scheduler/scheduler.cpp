#include "scheduler/scheduler.hpp"

#include <fmt/format.h>

#include <set>

#include "scheduler/ledger_refusal.hpp"

namespace sandfleet {
namespace {

using std::chrono::microseconds;

// Refill and teardown compete with a run for the CPU, so they wait until a short one has been answered.
constexpr Duration kUpkeepAfterGrant = microseconds(5000);
constexpr Duration kUpkeepAfterRelease = microseconds(1000);
constexpr Duration kTick = std::chrono::seconds(1);

Template on_backend(Template spec, const std::string& backend) {
  spec.backend = backend;
  return spec;
}

}  // namespace

Scheduler::Scheduler(const Executor& executor, Clock& clock, const Sites& sites, Meter& meter,
                     const std::vector<Template>& templates, const SchedulerSettings& settings,
                     const LearnedTraffic& experience)
    : clock_(clock),
      meter_(meter),
      tenants_(clock, meter, settings.tenants),
      idle_usd_per_second_(settings.idle_usd_per_second),
      wall_time_at_boot_(clock.wall_time() - clock.now().time_since_epoch()),
      fleet_(executor, clock, sites, meter,
             {.changed = [this] { dispatch(DispatchScope::also_refill); },
              .started = [this](std::size_t pool, Duration time) { steering_[pool].sizer().started_in(time); }}),
      cpu_load_(executor, clock, sites[kHost]->cores(),
                [this] {
                  if (!queue_.empty() || is_draining_) dispatch(DispatchScope::waiters_only);
                }),
      router_(clock, fleet_, settings.placement, experience.placement),
      queue_(settings.queue),
      housekeeping_(clock.make_alarm([this] { keep_house(); })) {
  for (const Template& spec : templates) offer(spec, experience);
  keep_house();
}

void Scheduler::offer(const Template& spec, const LearnedTraffic& experience) {
  auto place = std::ranges::find(offers_, spec.name, [](const Offer& each) { return each.spec->name; });
  if (place == offers_.end()) place = offers_.emplace(place);
  place->spec = std::make_shared<const Template>(spec);
  for (const std::string& backend : spec.backends)
    place->pools.push_back(keep_pool(on_backend(spec, backend), experience));
}

std::size_t Scheduler::keep_pool(Template spec, const LearnedTraffic& experience) {
  const auto is_it = [&](const Fleet::Pool& pool) {
    return pool.spec->name == spec.name && pool.spec->backend == spec.backend;
  };
  const std::size_t index = std::ranges::find_if(fleet_.pools(), is_it) - fleet_.pools().begin();
  const WallTime now = sizing_time(clock_.now());
  if (index < steering_.size()) {
    steering_[index].follow(spec);
    if (fleet_.change_pool(index, std::move(spec)))
      steering_[index].begin_replacing(fleet_.pools()[index].outdated.size(), now);
    return index;
  }
  Sizer& sizer = steering_.emplace_back(spec, now).sizer();
  const auto backend = experience.pools.find(spec.backend);
  if (backend != experience.pools.end() && backend->second.contains(spec.name))
    sizer.resume(backend->second.at(spec.name));
  fleet_.add_pool(std::move(spec));
  return index;
}

void Scheduler::reload(const std::vector<Template>& templates, const SchedulerSettings& settings) {
  if (is_draining_) return;
  queue_.set_limits(settings.queue);
  tenants_.reload(settings.tenants);
  idle_usd_per_second_ = settings.idle_usd_per_second;
  router_.reload(settings.placement);
  std::set<std::size_t> unwanted;
  for (Offer& each : offers_) {
    for (const std::size_t pool : std::exchange(each.pools, {})) unwanted.insert(pool);
  }
  for (const Template& spec : templates) offer(spec, {});
  for (const Offer& each : offers_) {
    for (const std::size_t pool : each.pools) unwanted.erase(pool);
  }
  for (const std::size_t pool : unwanted) {
    fleet_.remove_pool(pool);
    steering_[pool].begin_replacing(fleet_.pools()[pool].outdated.size(), sizing_time(clock_.now()));
  }
  dispatch(DispatchScope::also_refill);
}

OrRefusal<std::size_t> Scheduler::find_offer(std::string_view template_name) const {
  std::vector<std::string_view> names;
  for (std::size_t index = 0; index < offers_.size(); ++index) {
    if (offers_[index].pools.empty()) continue;
    if (offers_[index].spec->name == template_name) return index;
    names.emplace_back(offers_[index].spec->name);
  }
  return refuse(RefusalCode::unknown_template, fmt::format("template: there is no \"{}\"; there are: {}",
                                                           template_name.substr(0, 100), fmt::join(names, ", ")));
}

OrRefusal<const Template*> Scheduler::find_template(std::string_view name) const {
  return find_offer(name).map([this](std::size_t offer) { return offers_[offer].spec.get(); });
}

std::optional<std::string> Scheduler::find_obstacle(const Template& spec) const {
  std::vector<std::string> obstacles;
  for (const std::string& backend : spec.backends) {
    auto obstacle = fleet_.site(fleet_.site_of(backend)).find_obstacle(on_backend(spec, backend));
    if (obstacle) obstacles.push_back(std::move(*obstacle));
  }
  if (obstacles.size() < spec.backends.size()) return std::nullopt;
  return fmt::format("{}", fmt::join(obstacles, "; "));
}

OrRefusal<std::vector<SiteShare>> Scheduler::own_shares(std::string_view template_name) const {
  return find_offer(template_name).map([this](std::size_t offer) {
    std::vector<SiteShare> shares;
    for (const std::size_t index : offers_[offer].pools) {
      const Fleet::Pool& pool = fleet_.pools()[index];
      if (is_cloud(pool.spec->backend) || std::ranges::count(shares, pool.site, &SiteShare::site) > 0) continue;
      shares.push_back({pool.site, {1, fleet_.footprint(pool).billed_bytes}, fleet_.site(pool.site).capacity()});
    }
    return shares;
  });
}

OrRefusal<PoolStatus> Scheduler::hint(std::string_view template_name, int runs, Duration within,
                                      const std::string& tenant) {
  if (is_draining_) return refuse(RefusalCode::draining, "the daemon is shutting down", 1);
  return find_offer(template_name).map([&](std::size_t offer) {
    const std::size_t pool =
        std::ranges::min(offers_[offer].pools, {}, [this](std::size_t each) { return steering_[each].role(); });
    steering_[pool].sizer().hint(runs, within, sizing_time(clock_.now()));
    if (tenant != kOperator) fleet_.sources_of(pool).note_hint(id_of(tenant), runs, within, clock_.now());
    dispatch(DispatchScope::also_refill);
    return status_of(pool);
  });
}

LearnedTraffic Scheduler::experience() const {
  LearnedTraffic all{.placement = router_.history()};
  for (std::size_t index = 0; index < steering_.size(); ++index) {
    Learned learned = steering_[index].sizer().learned();
    const Template& spec = *fleet_.pools()[index].spec;
    if (!learned.empty()) all.pools[spec.backend][spec.name] = std::move(learned);
  }
  return all;
}

TenantId Scheduler::id_of(const std::string& tenant) {
  return tenant_ids_.try_emplace(tenant, static_cast<TenantId>(tenant_ids_.size() + 1)).first->second;
}

Task<OrRefusal<Lease>> Scheduler::acquire(LeaseRequest request, std::stop_token cancel) {
  if (is_draining_) co_return refuse(RefusalCode::draining, "the daemon is shutting down", 1);
  const OrRefusal<std::size_t> found = find_offer(request.template_name);
  if (!found) co_return tl::make_unexpected(found.error());
  const OrRefusal<void> allowed = tenants_.check_template(request.payer.tenant, request.template_name);
  if (!allowed && !request.is_template_waived) co_return tl::make_unexpected(allowed.error());
  OrRefusal<Tenants::Place> admitted = tenants_.admit(request.payer.tenant);
  if (!admitted) co_return tl::make_unexpected(admitted.error());

  Offer& offer = offers_[*found];
  const Wish wish = router_.next_wish(offer, request.avoided_sites, request.longest_wait);
  const TenantId tenant = id_of(request.payer.tenant);
  Waiter waiter{std::move(request), std::move(*admitted), *found, wish, clock_.now(), tenant};
  const bool may_hit =
      std::ranges::any_of(offer.pools, [this](std::size_t pool) { return !fleet_.pools()[pool].ready.empty(); });
  const auto place = queue_.add(waiter);
  if (!may_hit) queue_.push_out_others(*waiter.place);
  // The queue's limits are for those who wait, so one who finds a sandbox ready gets the chance to take it.
  if (may_hit || !queue_.excess()) dispatch(DispatchScope::waiters_only);
  if (!waiter.answer) {
    queue_.push_out_others(*waiter.place);
    if (auto refusal = queue_.excess()) queue_.answer(place, tl::make_unexpected(std::move(*refusal)));
  }

  const std::stop_callback on_cancel(cancel, [&] {
    if (waiter.answer) return;
    queue_.answer(place, refuse(RefusalCode::cancelled, "the run was cancelled before it started", 1));
    keep_house_by(clock_.now());
  });
  while (!waiter.answer) co_await waiter.answered.wait();
  co_return std::move(*waiter.answer);
}

Instant Scheduler::deadline_of(const Waiter& waiter) const {
  return waiter.arrived + std::min(queue_.limits().wait, waiter.wish.longest_wait.value_or(queue_.limits().wait));
}

std::optional<Refusal> Scheduler::refusal_for(const Waiter& waiter, const Source* source, Instant now) const {
  if (const auto& failure = meter_.failure()) return ledger_refusal(*failure);
  if (!waiter.route) return find_offer(waiter.request.template_name).error();
  if (auto refusal = fleet_.standing_refusal(waiter.route->pool, source)) return refusal;
  // However short its wait, it gets one chance at a sandbox that is ready.
  if (now < deadline_of(waiter) || waiter.is_new) return std::nullopt;
  const Duration allowed = deadline_of(waiter) - waiter.arrived;
  const Fleet::Pool& pool = fleet_.pools()[waiter.route->pool];
  std::optional<std::string> shortage = fleet_.shortage(pool);
  if (pool.site == kHost && !cpu_load_.admits_run(waiter.request.payer.tenant))
    shortage = "the tenant's other runs keep the host's cores busy";
  if (pool.site == kHost && fleet_.footprint(pool).lease_bytes > fleet_.site_view(kHost).most_lease_bytes)
    shortage = "long-lived sandboxes hold too much of the host's memory for a run of this size";
  return Refusal{RefusalCode::queue_timeout,
                 fmt::format("no sandbox was free within {} s ({}){}", to_seconds(allowed),
                             allowed == queue_.limits().wait ? "queue.max_wait_s" : "the request's max_wait_s",
                             shortage ? ", as " + *shortage : ""),
                 1};
}

// Asked before looking for a waiter with one, as every walk of a full queue takes CPU from an overloaded host.
bool Scheduler::any_offer_has_choice() const { return std::ranges::any_of(offers_, &Offer::has_choice); }

std::vector<Scheduler::Routed> Scheduler::route_waiters(Instant now) {
  std::vector<Routed> line;
  line.reserve(queue_.size());
  std::optional<Router::Round> round;
  const auto has_choice = [this](const Waiter* waiter) { return offers_[waiter->offer].has_choice(); };
  if (any_offer_has_choice() && std::ranges::any_of(queue_, has_choice)) round.emplace(router_);

  for (auto place = queue_.begin(); place != queue_.end();) {
    Waiter& waiter = **place;
    const Offer& offer = offers_[waiter.offer];
    waiter.route.reset();
    Source* source = nullptr;
    if (!offer.pools.empty()) {
      waiter.route = round ? round->route(offer, waiter.wish, now - waiter.arrived) : Destination{offer.pools.front()};
      source = &fleet_.sources_of(waiter.route->pool).claim(waiter.tenant);
      // One that has a choice counts only where it is served, or a moment's overflow would fill a cloud's pool.
      if (waiter.is_new && offer.pools.size() == 1) count_arrival(waiter, offer.pools.front(), source->ready > 0);
    }
    std::optional<Refusal> refusal = refusal_for(waiter, source, now);
    waiter.is_new = false;
    if (!refusal && waiter.route) line.push_back({place, waiter.route->pool, source, deadline_of(waiter)});
    place = refusal ? queue_.answer(place, tl::make_unexpected(std::move(*refusal))) : std::next(place);
  }
  return line;
}

void Scheduler::count_arrival(Waiter& waiter, std::size_t pool, bool is_hit) {
  if (!std::exchange(waiter.is_counted, true)) steering_[pool].sizer().arrival(is_hit, sizing_time(clock_.now()));
}

void Scheduler::steer(Instant now) {
  for (const Offer& offer : offers_) {
    if (offer.pools.empty()) continue;
    const std::vector<PoolRole> roles = router_.roles(offer);
    for (std::size_t place = 0; place < roles.size(); ++place) steering_[offer.pools[place]].set_role(roles[place]);
  }
  for (PoolTarget& steering : steering_) steering.decide(sizing_time(now));
}

// What the other sites' unused sandboxes leave of it.
double Scheduler::idle_budget_at(std::size_t site) const {
  if (!idle_usd_per_second_) return std::numeric_limits<double>::infinity();
  double left = *idle_usd_per_second_;
  for (const Fleet::Pool& pool : fleet_.pools()) {
    if (pool.site != site) left -= static_cast<double>(pool.ready.size()) * fleet_.footprint(pool).warm_usd_per_second;
  }
  return std::max(0.0, left);
}

PoolView Scheduler::view_of(std::size_t pool) const {
  const PoolTarget& steering = steering_[pool];
  PoolView view = fleet_.view(pool);
  view.target = is_closing(pool) ? 0 : steering.wanted().size;
  // Ready sandboxes would leave no reason for the start that probes.
  if (!is_closing(pool) && steering.role() == PoolRole::probing) view.target = view.ready + 1;
  view.warm_min = steering.sizer().goal().warm_min;
  view.worth_of = [&steering](int nth) { return steering.sizer().worth_of(nth); };
  return view;
}

std::vector<PoolView> Scheduler::source_views_at(std::size_t site, DispatchScope scope, Instant now) {
  std::vector<PoolView> views;
  views.reserve(fleet_.pools_at(site).size());
  for (const std::size_t pool : fleet_.pools_at(site)) {
    const PoolView whole = view_of(pool);
    SubPools& sources = fleet_.sources_of(pool);
    if (scope == DispatchScope::also_refill)
      sources.share_target(whole.target, steering_[pool].sizer().goal().warm_max, now);
    sources.add_views(whole, fleet_.site(site).capacity().bytes, fleet_.bases_at(site).is_resting(now), views);
  }
  return views;
}

void Scheduler::carry_out_for(std::size_t pool, Source& source, const Dispatch::PoolOrders& orders) {
  for (int i = 0; i < orders.cancel; ++i) fleet_.cancel_start(pool, source);
  for (int i = 0; i < orders.evict; ++i) fleet_.evict(pool, source);
  if (orders.stop_base) source.stop_bases();
  if (orders.try_base) fleet_.try_base(pool, source);
  for (int i = 0; i < orders.start; ++i) fleet_.start(pool, source);
}

// Only a zygote that is in use is renewed, and only with room that the plan has left over.
void Scheduler::renew_zygotes_at(std::size_t site, const Dispatch& plan) {
  for (const std::size_t pool : fleet_.pools_at(site)) {
    for (Source& source : fleet_.sources_of(pool)) {
      if (plan.pools[source.view_index].start > 0) fleet_.renew_zygote(pool, source);
    }
  }
}

void Scheduler::carry_out(std::size_t pool, const Dispatch& plan, Instant now) {
  int size = 0;
  std::optional<TargetReason> shortfall;
  for (Source& source : fleet_.sources_of(pool)) {
    const Dispatch::PoolOrders& orders = plan.pools[source.view_index];
    carry_out_for(pool, source, orders);
    size += orders.share ? orders.share->size : source.share.target;
    if (orders.share) shortfall = orders.share->reason;
  }
  if (const Instant retry_at = fleet_.pools()[pool].backoff.retry_at(); retry_at > now) keep_house_by(retry_at);

  PoolTarget& steering = steering_[pool];
  if (plan.has_refilled) steering.set_share(shortfall ? std::optional(Target{size, *shortfall}) : std::nullopt);
  if (plan.lacks_room) steering.sizer().set_held_down(true);
  fleet_.discard_outdated(pool, plan.lacks_room || is_draining_ ? 0 : steering.outdated_to_leave());
  if (steering.is_replacing()) keep_house_by(now + PoolTarget::kReplacementStep);
}

Lease Scheduler::grant(Waiter& waiter, std::size_t pool, Source& source) {
  Lease::Grant grant{fleet_.take(pool, source, waiter.request.payer), waiter.place};
  grant.was_warm = grant.taken.ready_at <= waiter.arrived;
  count_arrival(waiter, pool, grant.was_warm);
  grant.placement = waiter.route.value_or(Destination()).reason;
  if (grant.taken.spec->has_proxy()) grant.denials = log_denials(*grant.taken.sandbox, waiter.request);
  grant.program_clock = std::make_shared<ProgramClock>(clock_);
  if (grant.taken.site == kHost) {
    cpu_load_.add(grant.taken.id, *grant.taken.sandbox, waiter.request.payer.tenant, grant.taken.spec->limits.cpu,
                  /*is_run=*/!waiter.request.is_long_lived, grant.program_clock);
  }
  return {*this, std::move(grant)};
}

std::shared_ptr<const DenialLog> Scheduler::log_denials(Sandbox& sandbox, const LeaseRequest& request) {
  AuditRow common{
      .tenant = request.payer.tenant, .tool = request.payer.tool, .route = "network", .run_id = request.run_id};
  auto log = std::make_shared<DenialLog>(clock_, meter_, std::move(common), request.mask);
  sandbox.on_denial([log](Denial denial) { log->add(std::move(denial)); });
  return log;
}

// A long line of runs that wait for a core would otherwise claim all the host's memory, and keep pools from refilling.
std::vector<Scheduler::Routed*> Scheduler::waiters_to_plan_at(std::size_t site, std::vector<Routed>& line) const {
  std::map<std::string, int> admissions_left;
  if (site == kHost && line.size() > 1) admissions_left = cpu_load_.most_admissions();
  std::vector<Routed*> waiters;
  for (Routed& routed : line) {
    if (fleet_.pools()[routed.pool].site != site) continue;
    const LeaseRequest& request = (*routed.place)->request;
    const auto left = admissions_left.find(request.payer.tenant);
    if (left == admissions_left.end() || request.is_long_lived || left->second-- > 0) waiters.push_back(&routed);
  }
  return waiters;
}

void Scheduler::dispatch_at(std::size_t site, std::vector<Routed>& line, DispatchScope scope, Instant now) {
  const std::vector<Routed*> here = waiters_to_plan_at(site, line);
  if (here.empty() && scope == DispatchScope::waiters_only) return;

  std::vector<PoolView> views = source_views_at(site, scope, now);
  std::vector<std::size_t> waiting;
  waiting.reserve(here.size());
  for (const Routed* routed : here) waiting.push_back(routed->source->view_index);
  SiteView room = fleet_.site_view(site);
  room.idle_usd_per_second = idle_budget_at(site);
  const Dispatch plan = plan_dispatch(std::move(views), waiting, room, scope);

  for (const std::size_t granted : plan.grants) {
    Routed& routed = *here[granted];
    // A run that waits for a core keeps its ready sandbox and its memory, as each dispatch plans them for it again.
    const LeaseRequest& request = (*routed.place)->request;
    if (site == kHost && !request.is_long_lived && !cpu_load_.admits_run(request.payer.tenant)) continue;
    queue_.answer(routed.place, grant(**routed.place, routed.pool, *routed.source));
    routed.deadline = Instant::max();
  }
  for (const std::size_t pool : fleet_.pools_at(site)) carry_out(pool, plan, now);
  if (plan.lacks_room && std::ranges::any_of(plan.pools, &Dispatch::PoolOrders::stop_base))
    fleet_.bases_at(site).note_gave_way(now);
  if (plan.has_refilled) renew_zygotes_at(site, plan);
  if (site == kHost && plan.lacks_room && on_lack_of_room_) on_lack_of_room_();
  if (const Instant next = fleet_.site(site).next_start_at(); next > now) keep_house_by(next);
}

void Scheduler::dispatch(DispatchScope scope) {
  const Instant now = clock_.now();
  fleet_.discard_expiring();
  queue_.order_fairly();
  std::vector<Routed> line = route_waiters(now);
  if (scope == DispatchScope::also_refill) steer(now);
  for (std::size_t site = 0; site < fleet_.site_count(); ++site) dispatch_at(site, line, scope, now);

  if (scope == DispatchScope::waiters_only) keep_house_by(now + kUpkeepAfterGrant);
  for (const Routed& routed : line) keep_house_by(routed.deadline);
  // After a refill, a pool with nothing starting is full, is failing, or has all that the host can give it.
  has_warmed_up_ =
      has_warmed_up_ ||
      (scope == DispatchScope::also_refill && std::ranges::all_of(fleet_.pools(), [this](const Fleet::Pool& pool) {
         return pool.failure || fleet_.shortage(pool) || (pool.starting() == 0 && pool.provisions == 0);
       }));
  if (is_draining_) drained_.notify();
}

Meter::Charge Scheduler::release(SandboxId id, const char* end_reason) {
  keep_house_by(clock_.now() + (queue_.empty() ? kUpkeepAfterRelease : Duration(0)));
  cpu_load_.remove(id);
  return fleet_.release(id, end_reason);
}

void Scheduler::set_long_lived_memory(LongLivedMemory memory) {
  if (memory == fleet_.long_lived_at(kHost)) return;
  fleet_.set_long_lived(kHost, memory);
  if (!queue_.empty() || host_memory().free_bytes < 0) keep_house_by(clock_.now());
}

void Scheduler::keep_house() {
  const Instant now = clock_.now();
  housekeeping_at_ = Instant::max();
  keep_house_by(now + kTick - (sizing_time(now).time_since_epoch() % kTick));
  fleet_.tear_down_released();
  if (any_offer_has_choice()) {
    for (const Waiter* waiter : queue_) {
      if (waiter->route && offers_[waiter->offer].has_choice()) fleet_.note_if_stalled(waiter->route->pool);
    }
  }
  router_.measure(offers_);
  if (!is_draining_) fleet_.retry_unavailable();
  dispatch(DispatchScope::also_refill);
}

void Scheduler::keep_house_by(Instant when) {
  if (when >= housekeeping_at_) return;
  housekeeping_at_ = when;
  housekeeping_->set(when);
}

PoolStatus Scheduler::status_of(std::size_t pool) const {
  const Fleet::Pool& of = fleet_.pools()[pool];
  const Sizer& sizer = steering_[pool].sizer();
  const Target target =
      is_closing(pool) ? Target{0, TargetReason::draining} : steering_[pool].target(of.sources.added_to_target());
  return {.template_name = of.spec->name,
          .backend = of.spec->backend,
          .ready = static_cast<int>(of.ready.size()),
          .starting = of.starting(),
          .busy = of.busy,
          .stopping = of.stopping,
          .target = target.size,
          .failed_starts = of.failed_starts,
          .failure = of.failure,
          .shortage = fleet_.shortage(of),
          .reason = target.reason,
          .goal = sizer.goal(),
          .expected_runs_per_second = sizer.forecast().per_second(),
          .hinted_runs = sizer.hinted_runs(),
          .start_time = sizer.start_time(),
          .hit_rate = sizer.hit_rate()};
}

std::vector<PoolStatus> Scheduler::pools() const {
  std::vector<PoolStatus> statuses;
  for (std::size_t index = 0; index < steering_.size(); ++index) {
    const Fleet::Pool& pool = fleet_.pools()[index];
    if (!pool.is_removed || !pool.is_empty()) statuses.push_back(status_of(index));
  }
  return statuses;
}

std::optional<std::string> Scheduler::unready_reason() const {
  if (is_draining_ || is_drain_announced_) return "draining";
  if (const auto& failure = meter_.failure()) return ledger_refusal(*failure).detail;
  if (!has_warmed_up_) return "the pools are filling";
  return std::nullopt;
}

Task<> Scheduler::drain() {
  is_draining_ = true;
  dispatch(DispatchScope::also_refill);
  while (!queue_.empty()) co_await drained_.wait();
  fleet_.abandon_starts();
  while (!fleet_.is_empty() || cpu_load_.is_sampling()) co_await drained_.wait();
}

}  // namespace sandfleet
