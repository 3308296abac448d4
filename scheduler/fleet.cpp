#include "scheduler/fleet.hpp"

#include <spdlog/spdlog.h>

#include <ranges>

namespace sandfleet {
namespace {

Task<OrStartFailure<void>> run_prepare_command(Sandbox& sandbox, const Template& spec, std::stop_token stop) {
  constexpr std::size_t kKeptBytes = 1000;
  const std::stop_callback on_stop(stop, [&sandbox] { sandbox.kill(); });
  const std::unique_ptr<Process> process = sandbox.start({.argv = spec.prepare});
  process->close_input();
  std::string printed;
  for (;;) {
    const ProcessEvent event = co_await process->next_event();
    if (const auto* output = std::get_if<Output>(&event)) {
      printed += output->bytes;
      if (printed.size() > kKeptBytes) printed.erase(0, printed.size() - kKeptBytes);
      continue;
    }
    const auto* exited = std::get_if<Exited>(&event);
    if (exited != nullptr && exited->code == 0) co_return OrStartFailure<void>();
    printed.erase(printed.find_last_not_of('\n') + 1);
    const std::string how = exited != nullptr ? fmt::format("exited with {}", exited->code) : "did not finish";
    co_return tl::make_unexpected(StartFailure{fmt::format("the prepare command {}. {}", how, printed)});
  }
}

Task<OrStartFailure<void>> await_provision(Site& site, const Template& spec, Fleet::Builder builder,
                                           std::stop_token stop) {
  if (!builder) co_return tl::make_unexpected(std::move(builder.error()));
  if (*builder) co_return co_await (*builder)->await_ready(std::move(stop));
  co_return co_await site.provision(spec, std::move(stop));
}

SubPools::Kind kind_of_sources(const Site& site, const Template& spec) {
  if (site.base_maker(spec) == nullptr) return SubPools::Kind::without_bases;
  return uses_zygotes(spec) ? SubPools::Kind::zygotes : SubPools::Kind::one_base;
}

}  // namespace

Fleet::Fleet(Executor executor, Clock& clock, const Sites& sites, Meter& meter, Listeners listeners)
    : executor_(std::move(executor)), clock_(clock), meter_(meter), listeners_(std::move(listeners)) {
  for (Site* site : sites) sites_.push_back({site, BaseBook(listeners_.changed)});
}

std::size_t Fleet::site_of(std::string_view backend) const {
  const auto found = std::ranges::find_if(sites_, [&](const SiteUse& each) { return each.site->offers(backend); });
  if (found != sites_.end()) return found - sites_.begin();
  throw std::out_of_range(fmt::format("adding [backends.{}] takes a restart", backend));
}

void Fleet::add_pool(Template spec) {
  const std::size_t site = site_of(spec.backend);
  sites_[site].pools.push_back(pools_.size());
  // A start that fails in a cloud may still cost.
  const StartBackoff backoff = is_cloud(spec.backend) ? StartBackoff(std::chrono::seconds(30)) : StartBackoff();
  pools_.push_back({.spec = std::make_shared<const Template>(std::move(spec)), .site = site, .backoff = backoff});
  Pool& added = pools_.back();
  added.sources.reset(kind_of_sources(site_of(added), *added.spec));
  provision(pools_.size() - 1);
}

bool Fleet::change_pool(std::size_t pool, Template spec) {
  Pool& of = pools_[pool];
  const bool is_new = std::exchange(of.is_removed, false) || !make_same_sandboxes(*of.spec, spec);
  if (is_new) outdate(pool);
  of.spec = std::make_shared<const Template>(std::move(spec));
  if (!is_new) return false;
  of.sources.reset(kind_of_sources(site_of(of), *of.spec));
  provision(pool);
  return true;
}

void Fleet::remove_pool(std::size_t pool) {
  outdate(pool);
  pools_[pool].is_removed = true;
}

void Fleet::outdate(std::size_t pool) {
  Pool& of = pools_[pool];
  while (!of.starts.empty()) cancel(of, *of.starts.back());
  for (const SandboxId id : std::exchange(of.ready, {})) {
    mark_stopping(id, warm_bytes(of));
    of.outdated.push_back(id);
  }
  of.sources.stop_bases();
  of.wants_trial = false;
  ++of.generation;
  of.measured_bytes.reset();
  of.failure.reset();
  of.backoff.succeeded();
  site_of(of).retire(*of.spec);
}

void Fleet::discard_outdated(std::size_t pool, std::size_t leave) {
  for (auto& outdated = pools_[pool].outdated; outdated.size() > leave; outdated.pop_front()) {
    spawn(executor_, tear_down(outdated.front(), "outdated"));
  }
}

Footprint Fleet::footprint(const Pool& pool) const { return site_of(pool).footprint(*pool.spec, pool.measured_bytes); }

PoolView Fleet::view(std::size_t pool) const {
  const Pool& of = pools_[pool];
  const Footprint each = footprint(of);
  const bool is_barred = meter_.failure() || of.is_unavailable() || site_of(of).budget_refusal(*of.spec);
  return {.ready = static_cast<int>(of.ready.size()),
          .starting = of.starting(),
          .may_start = is_barred ? 0 : of.backoff.allowance(of.starting(), clock_.now()),
          .warm_bytes = each.warm_bytes,
          .lease_bytes = each.lease_bytes,
          .idle_usd_per_second = each.warm_usd_per_second,
          .wants_trial = of.wants_trial && !abandon_.stop_requested()};
}

// What no sandbox takes, with each long-lived one counted for what it pays for.
Load Fleet::unleased_room(const SiteUse& use) const {
  Load free = use.site->capacity();
  free -= use.leased;
  free -= use.stopping;
  for (const std::size_t index : use.pools) {
    const int unused = static_cast<int>(pools_[index].ready.size()) + pools_[index].starting();
    free -= {unused, unused * warm_bytes(pools_[index])};
  }
  return free;
}

SiteMemory Fleet::memory_at(std::size_t site) const {
  const SiteUse& use = sites_[site];
  const std::int64_t more_than_billed = use.long_lived.reserved_bytes - use.long_lived.billed_bytes;
  return {.total_bytes = use.site->capacity().bytes,
          .free_bytes = unleased_room(use).bytes - use.bases.bytes() - more_than_billed,
          .base_bytes = use.bases.leased_bytes() + use.bases.largest_unleased_bytes()};
}

SiteView Fleet::site_view(std::size_t site) const {
  const SiteUse& use = sites_[site];
  const Load room = unleased_room(use);
  Load stopping = use.stopping;
  stopping.bytes += use.bases.stopping_bytes();
  SiteView view{.free = {room.sandboxes, room.bytes - use.bases.bytes()},
                .stopping = stopping,
                .may_start = use.site->starts_allowed()};
  if (use.long_lived.billed_bytes == 0) return view;

  // A long-lived sandbox may hold less than it pays for. All sandboxes together must still not pay for more than the
  // host has, or the ledger would charge for the host twice.
  const std::int64_t billable_bytes = room.bytes + use.unbilled_bytes;
  view.free.bytes = std::min(memory_at(site).free_bytes, kUsualOvercommit * billable_bytes);
  view.bytes_only_for_leases = std::max<std::int64_t>(0, view.free.bytes - billable_bytes);
  const std::int64_t total_bytes = use.site->capacity().bytes;
  view.most_lease_bytes = std::min(total_bytes - use.long_lived.reserved_bytes - use.bases.leased_bytes(),
                                   kUsualOvercommit * (total_bytes - use.long_lived.billed_bytes));
  return view;
}

std::optional<Refusal> Fleet::standing_refusal(std::size_t pool, const Source* source) const {
  const Pool& of = pools_[pool];
  if (source != nullptr ? source->ready > 0 : !of.ready.empty()) return std::nullopt;
  if (of.is_unavailable()) {
    return Refusal{RefusalCode::template_unavailable,
                   fmt::format("template {} is unavailable: {}", of.spec->name, of.failure->cause)};
  }
  if (of.starting() > 0) return std::nullopt;
  const Duration until_retry = of.backoff.retry_at() - clock_.now();
  if (of.failure && of.backoff.is_persistent() && until_retry > Duration(0)) {
    return Refusal{RefusalCode::start_failed,
                   fmt::format("sandboxes of template {} fail to start: {}", of.spec->name, of.failure->cause),
                   whole_seconds(until_retry)};
  }
  // One that has just begun to stop is about to give back its reservation.
  const SiteUse& use = sites_[of.site];
  const bool expects_money = use.stopping.sandboxes > 0 && clock_.now() - use.last_stop < std::chrono::seconds(2);
  return expects_money ? std::nullopt : site_of(of).budget_refusal(*of.spec);
}

bool Fleet::is_empty() const {
  return std::ranges::all_of(pools_, &Pool::is_empty) &&
         std::ranges::all_of(sites_, &BaseBook::is_empty, &SiteUse::bases);
}

void Fleet::provision(std::size_t pool) {
  Pool& of = pools_[pool];
  of.wants_trial = of.sources.kind() != SubPools::Kind::without_bases;
  if (of.wants_trial) return;
  ++of.provisions;
  spawn(executor_, run_provision(pool, of.spec, of.generation, nullptr));
}

void Fleet::try_base(std::size_t pool, Source& source) {
  Pool& of = pools_[pool];
  of.wants_trial = false;
  ++of.provisions;
  spawn(executor_, run_provision(pool, of.spec, of.generation, builder_of(of, source)));
}

// Starts the source's base if it has none.
Fleet::Builder Fleet::builder_of(Pool& pool, Source& source) {
  if (pool.sources.kind() == SubPools::Kind::without_bases) return nullptr;
  if (!source.base()) {
    if (auto obstacle = site_of(pool).find_obstacle(*pool.spec))
      return tl::make_unexpected(StartFailure{std::move(*obstacle), /*is_unavailable=*/true});
    source.set_base(start_base(pool));
  }
  return source.base()->handle;
}

std::shared_ptr<CountedBase> Fleet::start_base(Pool& pool) {
  const Site& site = site_of(pool);
  const std::int64_t estimate = pool.sources.expected_base_bytes(footprint(pool).lease_bytes, site.capacity().bytes);
  return sites_[pool.site].bases.start(*site.base_maker(*pool.spec), *pool.spec, estimate, clock_.now(),
                                       [&pool](std::int64_t bytes) { pool.sources.note_base_bytes(bytes); });
}

void Fleet::renew_zygote(std::size_t pool, Source& source) {
  Pool& of = pools_[pool];
  if (of.sources.kind() != SubPools::Kind::zygotes || !source.is_due_for_renewal(clock_.now())) return;
  if (site_view(of.site).free.bytes >= source.base()->bytes) source.renew_with(start_base(of));
}

void Fleet::retry_unavailable() {
  for (std::size_t index = 0; index < pools_.size(); ++index) {
    const Pool& pool = pools_[index];
    if (pool.is_unavailable() && pool.provisions == 0 && clock_.now() >= pool.backoff.retry_at()) provision(index);
  }
}

Task<> Fleet::run_provision(std::size_t index, std::shared_ptr<const Template> spec, int generation, Builder builder) {
  Pool& pool = pools_[index];
  OrStartFailure<void> result;
  if (generation == pool.generation)
    result = co_await await_provision(site_of(pool), *spec, std::move(builder), abandon_.get_token());
  if (generation == pool.generation && result) note_success(pool);
  if (generation == pool.generation && !result) note_failure(pool, pool.backoff.streak(), std::move(result.error()));
  --pool.provisions;
  listeners_.changed();
}

void Fleet::discard_expiring() {
  for (const SiteUse& use : sites_ | std::views::drop(1)) {
    for (const std::size_t index : use.pools) {
      std::vector<SandboxId> expiring;
      std::ranges::remove_copy_if(pools_[index].ready, std::back_inserter(expiring),
                                  [&](SandboxId id) { return use.site->will_outlast_run(id); });
      for (const SandboxId id : expiring) discard_idle(id, "expiring");
    }
  }
}

void Fleet::note_if_stalled(std::size_t index) {
  Pool& pool = pools_[index];
  if (pool.failure || pool.starts.empty() || shortage(pool)) return;
  const Duration patience = std::max<Duration>(std::chrono::seconds(5), 4 * pool.expected_start_time());
  if (clock_.now() - pool.starts.front()->ordered <= patience) return;
  const std::string cause =
      fmt::format("a start on {} has taken more than {:.0f} s", pool.spec->backend, to_seconds(patience));
  note_failure(pool, pool.backoff.streak(), {cause});
}

// No program has run in it, so it is the backend's fault. Each start resets the backoff, so these are counted apart.
void Fleet::note_idle_loss(const Member& member) {
  constexpr Duration kSoon = std::chrono::minutes(1);
  Pool& pool = pools_[member.pool];
  const Instant now = clock_.now();
  if (!is_cloud(pool.spec->backend) || pool.failure || now - member.ready_at > kSoon) return;
  pool.early_losses =
      now - std::exchange(pool.last_early_loss, now) > 2 * kSoon ? 1 : std::min(pool.early_losses + 1, 16);
  for (int earlier = 1; earlier < pool.early_losses; ++earlier) pool.backoff.failed(pool.backoff.streak(), now);
  note_failure(pool, pool.backoff.streak(),
               {fmt::format("a sandbox on {} was lost soon after its start", pool.spec->backend)});
}

void Fleet::start(std::size_t pool, Source& source) {
  auto start = std::make_unique<Start>(pools_[pool].spec, clock_.now(), builder_of(pools_[pool], source));
  start->provenance = SandboxOrigin(source);
  site_of(pools_[pool]).note_start();
  pools_[pool].starts.push_back(start.get());
  spawn(executor_, run_start(pool, std::move(start)));
}

void Fleet::cancel_start(std::size_t pool, const Source& source) {
  Pool& of = pools_[pool];
  const auto is_of_source = [&source](const Start* start) { return start->provenance.is_from(source); };
  cancel(of, **std::find_if(of.starts.rbegin(), of.starts.rend(), is_of_source));
}

void Fleet::cancel(Pool& pool, Start& start) {
  pool.starts.erase(std::prev(std::find(pool.starts.rbegin(), pool.starts.rend(), &start).base()));
  start.provenance.note_ended();
  count_stopping(pool, start.cancelled.emplace(Load{1, warm_bytes(pool)}));
  start.stop.request_stop();
}

void Fleet::abandon_starts() {
  abandon_.request_stop();
  for (Pool& pool : pools_) pool.sources.stop_bases();
  for (const SiteUse& use : sites_) use.site->begin_shutdown();
}

Task<> Fleet::run_start(std::size_t index, std::unique_ptr<Start> start) {
  Pool& pool = pools_[index];
  const int streak = pool.backoff.streak();
  const std::stop_callback on_abandon(abandon_.get_token(), [&start] { start->stop.request_stop(); });
  const auto deadline = clock_.after(start->spec->start_timeout, [&start] { start->stop.request_stop(); });
  OrStartFailure<void> result = co_await bring_up(index, *start);
  if (!start->cancelled) {
    pool.starts.erase(std::ranges::find(pool.starts, start.get()));
    start->provenance.note_ended();
    if (!result && start->stop.stop_requested()) {
      const std::string& awaited = result.error().waiting_for;
      result.error().cause = fmt::format("not ready within start_timeout_s ({} s){}",
                                         to_seconds(start->spec->start_timeout), awaited.empty() ? "" : ": " + awaited);
    }
    if (!result && !result.error().is_deferred) note_failure(pool, streak, std::move(result.error()));
    if (start->remains) count_stopping(pool, start->cancelled.emplace(Load{1, warm_bytes(pool)}));
  }
  if (start->remains) {
    // A cloud may take long over it, and those who wait should move on meanwhile.
    if (is_cloud(pool.spec->backend)) listeners_.changed();
    co_await site_of(pool).close(*start->remains, start->end_reason);
  }
  if (start->cancelled) count_stopped(pool, *start->cancelled);
  meter_.commit_soon();
  listeners_.changed();
}

Task<OrStartFailure<void>> Fleet::bring_up(std::size_t index, Start& start) {
  Pool& pool = pools_[index];
  Site& site = site_of(pool);
  const Template& spec = *start.spec;
  const std::stop_token stop = start.stop.get_token();
  if (start.cancelled) co_return OrStartFailure<void>();
  OrStartFailure<void> result = co_await await_provision(site, spec, start.builder, stop);
  if (!result || start.cancelled) co_return result;

  // Provisioning is done once, and says nothing of later starts. But among many tenants, many starts wait for a zygote.
  const Instant began = pool.sources.size() > 1 ? start.ordered : clock_.now();
  // The row comes first, so that no sandbox ever exists unrecorded.
  start.remains = site.open(spec, warm_bytes(pool));
  if (!start.remains) co_return result;
  const SandboxId id = *start.remains;
  // No fault of the template's. The scheduler sees the ledger's failure for itself.
  if (const auto committed = co_await meter_.commit(); !committed || start.cancelled) co_return result;

  auto building = *start.builder ? (*start.builder)->start(id, spec, stop) : site.start(id, spec, stop);
  auto sandbox = co_await std::move(building);
  if (!sandbox) {
    result = tl::make_unexpected(std::move(sandbox.error()));
  } else if (!spec.prepare.empty()) {
    result = co_await run_prepare_command(**sandbox, spec, stop);
  }
  if (result && !start.cancelled) {
    start.remains.reset();
    admit(id, index, std::move(*sandbox), std::exchange(start.provenance, {}));
    listeners_.started(index, pool.start_time.emplace(clock_.now() - began));
    co_return result;
  }
  if (sandbox) co_await (*sandbox)->destroy();
  start.end_reason = start.cancelled ? "evicted" : "start_failed";
  co_return result;
}

void Fleet::admit(SandboxId id, std::size_t index, std::unique_ptr<Sandbox> sandbox, SandboxOrigin provenance) {
  Pool& pool = pools_[index];
  note_success(pool);
  // Smoothed, as the kernel counts memory in batches.
  const std::int64_t bytes = sandbox->idle_bytes();
  pool.measured_bytes = ((7 * pool.measured_bytes.value_or(bytes)) + bytes) / 8;

  sandbox->on_lost([this, id] {
    if (members_.at(id).state != SandboxState::idle) return;
    note_idle_loss(members_.at(id));
    discard_idle(id, "lost");
    listeners_.changed();
  });
  provenance.note_ready();
  members_[id] = {
      .pool = index, .sandbox = std::move(sandbox), .provenance = std::move(provenance), .ready_at = clock_.now()};
  pool.ready.push_back(id);
  meter_.enter(id, SandboxState::idle, site_of(pool).usd_per_second(id, warm_bytes(pool)));
}

void Fleet::note_success(Pool& pool) {
  if (pool.failure) spdlog::info("template {}: sandboxes start again on {}", pool.spec->name, pool.spec->backend);
  pool.failure.reset();
  pool.backoff.succeeded();
}

void Fleet::note_failure(Pool& pool, int streak_at_start, StartFailure failure) {
  if (abandon_.stop_requested()) return;
  if (!pool.failure || pool.failure->cause != failure.cause) {
    spdlog::warn("template {}: {}: {}", pool.spec->name, failure.is_unavailable ? "unavailable" : "a start failed",
                 failure.cause);
  }
  pool.failure = std::move(failure);
  pool.backoff.failed(streak_at_start, clock_.now());
  ++pool.failed_starts;
}

std::deque<SandboxId>::iterator Fleet::oldest_ready(Pool& pool, const Source& source) {
  return std::ranges::find_if(pool.ready, [&](SandboxId id) { return members_.at(id).provenance.is_from(source); });
}

void Fleet::evict(std::size_t pool, const Source& source) {
  discard_idle(*oldest_ready(pools_[pool], source), "evicted");
}

void Fleet::discard_idle(SandboxId id, const char* reason) {
  Pool& pool = pools_[members_.at(id).pool];
  pool.ready.erase(std::ranges::find(pool.ready, id));
  mark_stopping(id, warm_bytes(pool));
  spawn(executor_, tear_down(id, reason));
}

Fleet::Taken Fleet::take(std::size_t pool, Source& source, Attribution payer) {
  Pool& from = pools_[pool];
  const auto oldest = oldest_ready(from, source);
  const SandboxId id = *oldest;
  from.ready.erase(oldest);
  from.sources.note_lease(source, clock_.now());
  ++from.leases;
  count_busy(from, 1);
  Member& member = members_.at(id);
  member.state = SandboxState::busy;
  member.provenance.note_leased();
  const Footprint each = footprint(from);
  member.bytes = each.billed_bytes;
  sites_[from.site].leased += {1, member.bytes};
  recount(id, each.lease_bytes);
  meter_.enter(id, SandboxState::busy, site_of(from).usd_per_second(id, each.billed_bytes), std::move(payer));
  return {id, member.sandbox.get(), member.ready_at, from.spec, from.site, each.billed_bytes};
}

void Fleet::recount(SandboxId id, std::int64_t bytes) {
  Member& member = members_.at(id);
  SiteUse& use = sites_[pools_[member.pool].site];
  const std::int64_t change = bytes - std::exchange(member.bytes, bytes);
  member.unbilled_bytes += change;
  use.unbilled_bytes += change;
  use.leased.bytes += change;
}

Meter::Charge Fleet::release(SandboxId id, const char* end_reason) {
  const Member& member = members_.at(id);
  Pool& pool = pools_[member.pool];
  count_busy(pool, -1);
  sites_[pool.site].leased -= {1, member.bytes};
  released_.emplace_back(id, end_reason);
  return mark_stopping(id, member.bytes);
}

void Fleet::tear_down_released() {
  for (const auto& [id, end_reason] : released_) spawn(executor_, tear_down(id, end_reason));
  released_.clear();
}

Meter::Charge Fleet::mark_stopping(SandboxId id, std::int64_t bytes) {
  Member& member = members_.at(id);
  member.state = SandboxState::stopping;
  member.provenance.note_ended();
  member.bytes = bytes;
  Pool& pool = pools_[member.pool];
  count_stopping(pool, {1, bytes});
  return meter_.enter(id, SandboxState::stopping, site_of(pool).usd_per_second(id, bytes - member.unbilled_bytes));
}

void Fleet::count_stopping(Pool& pool, Load load) {
  ++pool.stopping;
  sites_[pool.site].stopping += load;
  sites_[pool.site].last_stop = clock_.now();
}

void Fleet::count_stopped(Pool& pool, Load load) {
  --pool.stopping;
  sites_[pool.site].stopping -= load;
}

void Fleet::count_busy(Pool& pool, int change) {
  const Instant now = clock_.now();
  pool.busy_time = pool.busy_time_at(now);
  pool.counted_until = now;
  pool.busy += change;
}

Task<> Fleet::tear_down(SandboxId id, const char* reason) {
  const Member& member = members_.at(id);
  Pool& pool = pools_[member.pool];
  co_await member.sandbox->destroy();
  co_await site_of(pool).close(id, reason);
  count_stopped(pool, {1, member.bytes});
  sites_[pool.site].unbilled_bytes -= member.unbilled_bytes;
  members_.erase(id);
  meter_.commit_soon();
  listeners_.changed();
}

}  // namespace sandfleet
