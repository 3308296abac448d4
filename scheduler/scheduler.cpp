#include "scheduler/scheduler.hpp"

#include <fmt/format.h>

namespace sandfleet {
namespace {

using std::chrono::microseconds;

// Refill and teardown compete with a run for the CPU, so they wait until a short one has been answered.
constexpr Duration kUpkeepAfterGrant = microseconds(5000);
constexpr Duration kUpkeepAfterRelease = microseconds(1000);
constexpr Duration kTick = std::chrono::seconds(1);

int whole_seconds(Duration time) {
  return std::max(1, static_cast<int>(std::chrono::ceil<std::chrono::seconds>(time).count()));
}

}  // namespace

Lease::~Lease() {
  if (scheduler_ != nullptr) end();
}

Meter::Charge Lease::end() { return std::exchange(scheduler_, nullptr)->release(taken_.id); }

Scheduler::Scheduler(const Executor& executor, Clock& clock, Backend& backend, Meter& meter,
                     const std::vector<Template>& templates, const SchedulerSettings& settings,
                     const LearnedByTemplate& learned)
    : clock_(clock),
      backend_(backend),
      meter_(meter),
      limits_(settings.queue),
      idle_usd_per_second_(settings.idle_usd_per_second),
      wall_time_at_boot_(clock.wall_time() - clock.now().time_since_epoch()),
      fleet_(executor, clock, backend, meter, settings.host,
             {.changed = [this] { dispatch(Upkeep::also_refill); },
              .started = [this](std::size_t pool, Duration time) { steering_[pool].sizer().started_in(time); }}),
      housekeeping_(clock.make_alarm([this] { keep_house(); })) {
  for (const Template& spec : templates)
    add_pool(spec, learned.contains(spec.name) ? learned.at(spec.name) : Learned());
  keep_house();
}

void Scheduler::add_pool(const Template& spec, const Learned& learned) {
  steering_.emplace_back(spec, sizing_time(clock_.now())).sizer().resume(learned);
  fleet_.add_pool(spec);
}

void Scheduler::reload(const std::vector<Template>& templates, const SchedulerSettings& settings) {
  if (is_draining_) return;
  limits_ = settings.queue;
  idle_usd_per_second_ = settings.idle_usd_per_second;
  std::vector<Template> added = templates;
  for (std::size_t index = 0; index < steering_.size(); ++index) {
    const Fleet::Pool& pool = fleet_.pools()[index];
    const auto spec = std::ranges::find(added, pool.spec->name, &Template::name);
    bool is_outdated = !pool.is_removed;
    if (spec == added.end()) {
      fleet_.remove_pool(index);
    } else {
      steering_[index].follow(*spec);
      is_outdated = fleet_.change_pool(index, std::move(*spec));
      added.erase(spec);
    }
    if (is_outdated) steering_[index].begin_replacing(pool.outdated.size(), sizing_time(clock_.now()));
  }
  for (const Template& spec : added) add_pool(spec, {});
  dispatch(Upkeep::also_refill);
}

OrRefusal<std::size_t> Scheduler::find_pool(std::string_view template_name) const {
  std::vector<std::string_view> names;
  for (std::size_t index = 0; index < steering_.size(); ++index) {
    const Fleet::Pool& pool = fleet_.pools()[index];
    if (pool.is_removed) continue;
    if (pool.spec->name == template_name) return index;
    names.emplace_back(pool.spec->name);
  }
  return refuse(RefusalCode::unknown_template, fmt::format("template: there is no \"{}\"; there are: {}",
                                                           template_name.substr(0, 100), fmt::join(names, ", ")));
}

OrRefusal<const Template*> Scheduler::find_template(std::string_view name) const {
  return find_pool(name).map([this](std::size_t pool) { return fleet_.pools()[pool].spec.get(); });
}

OrRefusal<Load> Scheduler::lease_load(std::string_view template_name) const {
  return find_pool(template_name).map([this](std::size_t pool) { return Load{1, fleet_.view(pool).lease_bytes}; });
}

OrRefusal<PoolStatus> Scheduler::hint(std::string_view template_name, int runs, Duration within) {
  if (is_draining_) return refuse(RefusalCode::draining, "the daemon is shutting down", 1);
  return find_pool(template_name).map([&](std::size_t pool) {
    steering_[pool].sizer().hint(runs, within, sizing_time(clock_.now()));
    dispatch(Upkeep::also_refill);
    return status_of(pool);
  });
}

LearnedByTemplate Scheduler::learned() const {
  LearnedByTemplate all;
  for (std::size_t index = 0; index < steering_.size(); ++index) {
    Learned learned = steering_[index].sizer().learned();
    if (!learned.empty()) all[fleet_.pools()[index].spec->name] = std::move(learned);
  }
  return all;
}

Task<OrRefusal<Lease>> Scheduler::acquire(LeaseRequest request, std::stop_token cancel) {
  if (is_draining_) co_return refuse(RefusalCode::draining, "the daemon is shutting down", 1);
  const OrRefusal<std::size_t> pool = find_pool(request.template_name);
  if (!pool) co_return tl::make_unexpected(pool.error());

  Waiter waiter{std::move(request), *pool, clock_.now()};
  const bool is_hit = !fleet_.pools()[*pool].ready.empty();
  steering_[*pool].sizer().arrival(is_hit, sizing_time(waiter.arrived));
  queued_bytes_ += waiter.request.queued_bytes;
  const auto place = queue_.insert(queue_.end(), &waiter);
  // The queue's limits are for those who wait, so one who finds a sandbox ready gets the chance to take it.
  if (is_hit || !queue_refusal()) dispatch(Upkeep::waiters_only);
  if (!waiter.answer) {
    if (auto refusal = queue_refusal()) answer(place, tl::make_unexpected(std::move(*refusal)));
  }

  const std::stop_callback on_cancel(cancel, [&] {
    if (waiter.answer) return;
    answer(place, refuse(RefusalCode::cancelled, "the run was cancelled before it started", 1));
    keep_house_by(clock_.now());
  });
  while (!waiter.answer) co_await waiter.answered.wait();
  co_return std::move(*waiter.answer);
}

std::optional<Refusal> Scheduler::queue_refusal() const {
  if (std::ssize(queue_) > limits_.length) {
    return Refusal{RefusalCode::queue_full, fmt::format("{} runs are waiting (queue.max_length)", limits_.length), 1};
  }
  if (queued_bytes_ > limits_.bytes) {
    return Refusal{RefusalCode::queue_full,
                   fmt::format("waiting runs would hold more than {} MiB (queue.max_mib)", limits_.bytes / kMiB), 1};
  }
  return std::nullopt;
}

// Why no run of this pool can be served for now, however long it waits its turn.
std::optional<Refusal> Scheduler::standing_refusal(std::size_t pool, Instant now) const {
  if (const auto& failure = meter_.failure()) {
    return Refusal{RefusalCode::ledger_unavailable, "the ledger cannot be written: " + *failure, 1};
  }
  const Fleet::Pool& of = fleet_.pools()[pool];
  if (of.is_removed) return find_pool(of.spec->name).error();
  if (!of.failure || !of.ready.empty()) return std::nullopt;
  if (of.is_unavailable()) {
    return Refusal{RefusalCode::template_unavailable,
                   fmt::format("template {} is unavailable: {}", of.spec->name, of.failure->cause)};
  }
  if (!of.backoff.is_persistent() || of.starting() > 0 || now >= of.backoff.retry_at()) return std::nullopt;
  return Refusal{RefusalCode::start_failed,
                 fmt::format("sandboxes of template {} fail to start: {}", of.spec->name, of.failure->cause),
                 whole_seconds(of.backoff.retry_at() - now)};
}

Scheduler::Queue::iterator Scheduler::answer(Queue::iterator place, OrRefusal<Lease> outcome) {
  Waiter& waiter = **place;
  queued_bytes_ -= waiter.request.queued_bytes;
  waiter.answer.emplace(std::move(outcome));
  waiter.answered.notify();
  return queue_.erase(place);
}

void Scheduler::refuse_hopeless_waiters(Instant now) {
  for (auto place = queue_.begin(); place != queue_.end();) {
    std::optional<Refusal> refusal = standing_refusal((*place)->pool, now);
    if (!refusal && now >= (*place)->arrived + limits_.wait) {
      refusal = Refusal{RefusalCode::queue_timeout,
                        fmt::format("no sandbox was free within {} s (queue.max_wait_s)", to_seconds(limits_.wait)), 1};
    }
    place = refusal ? answer(place, tl::make_unexpected(std::move(*refusal))) : std::next(place);
  }
}

PoolView Scheduler::view_of(std::size_t pool) const {
  const Steering& steering = steering_[pool];
  PoolView view = fleet_.view(pool);
  view.target = is_closing(pool) ? 0 : steering.wanted().size;
  view.warm_min = steering.sizer().goal().warm_min;
  view.worth_of = [&steering](int nth) { return steering.sizer().worth_of(nth); };
  return view;
}

void Scheduler::carry_out(std::size_t pool, const Dispatch& plan, Instant now) {
  const Dispatch::PoolOrders& orders = plan.pools[pool];
  for (int i = 0; i < orders.cancel; ++i) fleet_.cancel_start(pool);
  for (int i = 0; i < orders.evict; ++i) fleet_.evict(pool);
  for (int i = 0; i < orders.start; ++i) fleet_.start(pool);
  if (const Instant retry_at = fleet_.pools()[pool].backoff.retry_at(); retry_at > now) keep_house_by(retry_at);

  Steering& steering = steering_[pool];
  if (plan.has_refilled) steering.set_share(orders.share);
  if (plan.lacks_room) steering.sizer().set_held_down(true);
  fleet_.discard_outdated(pool, plan.lacks_room || is_draining_ ? 0 : steering.outdated_to_leave());
  if (steering.is_replacing()) keep_house_by(now + Steering::kReplacementStep);
}

void Scheduler::dispatch(Upkeep upkeep) {
  const Instant now = clock_.now();
  refuse_hopeless_waiters(now);

  std::vector<PoolView> views;
  views.reserve(steering_.size());
  for (Steering& steering : steering_) {
    if (upkeep == Upkeep::also_refill) steering.decide(sizing_time(now));
    views.push_back(view_of(views.size()));
  }
  HostView host = fleet_.host_view();
  host.idle_usd_per_second = idle_usd_per_second_.value_or(host.idle_usd_per_second);
  std::vector<std::size_t> waiting;
  waiting.reserve(queue_.size());
  for (const Waiter* waiter : queue_) waiting.push_back(waiter->pool);
  const Dispatch plan = plan_dispatch(std::move(views), waiting, host, upkeep);

  auto place = queue_.begin();
  std::size_t position = 0;
  for (const std::size_t granted : plan.grants) {
    std::advance(place, granted - std::exchange(position, granted + 1));
    Waiter& waiter = **place;
    Fleet::Taken taken = fleet_.take(waiter.pool, std::move(waiter.request.payer));
    const bool was_warm = taken.ready_at <= waiter.arrived;
    place = answer(place, Lease(*this, std::move(taken), was_warm));
  }
  for (std::size_t pool = 0; pool < plan.pools.size(); ++pool) carry_out(pool, plan, now);

  if (upkeep == Upkeep::waiters_only) keep_house_by(now + kUpkeepAfterGrant);
  if (!queue_.empty()) keep_house_by(queue_.front()->arrived + limits_.wait);
  // After a refill, a pool with nothing starting is full, is failing, or has all that the host can give it.
  has_warmed_up_ = has_warmed_up_ ||
                   (upkeep == Upkeep::also_refill && std::ranges::all_of(fleet_.pools(), [](const Fleet::Pool& pool) {
                      return pool.failure || (pool.starting() == 0 && pool.provisions == 0);
                    }));
  if (is_draining_) drained_.notify();
}

Meter::Charge Scheduler::release(SandboxId id) {
  keep_house_by(clock_.now() + (queue_.empty() ? kUpkeepAfterRelease : Duration(0)));
  return fleet_.release(id);
}

void Scheduler::keep_house() {
  const Instant now = clock_.now();
  housekeeping_at_ = Instant::max();
  keep_house_by(now + kTick - (sizing_time(now).time_since_epoch() % kTick));
  fleet_.tear_down_released();
  if (!is_draining_) fleet_.retry_unavailable();
  dispatch(Upkeep::also_refill);
}

void Scheduler::keep_house_by(Instant when) {
  if (when >= housekeeping_at_) return;
  housekeeping_at_ = when;
  housekeeping_->set(when);
}

PoolStatus Scheduler::status_of(std::size_t pool) const {
  const Fleet::Pool& of = fleet_.pools()[pool];
  const Sizer& sizer = steering_[pool].sizer();
  const Target target = is_closing(pool) ? Target{0, TargetReason::draining} : steering_[pool].target();
  return {.template_name = of.spec->name,
          .backend = std::string(backend_of(*of.spec)),
          .ready = static_cast<int>(of.ready.size()),
          .starting = of.starting(),
          .busy = of.busy,
          .stopping = of.stopping,
          .target = target.size,
          .failed_starts = of.failed_starts,
          .failure = of.failure,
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
  if (is_draining_) return "draining";
  if (const auto& failure = meter_.failure()) return "the ledger cannot be written: " + *failure;
  if (!has_warmed_up_) return "the pools are filling";
  return std::nullopt;
}

Task<> Scheduler::drain() {
  is_draining_ = true;
  dispatch(Upkeep::also_refill);
  while (!queue_.empty()) co_await drained_.wait();
  fleet_.abandon_starts();
  while (!fleet_.is_empty()) co_await drained_.wait();
}

}  // namespace sandfleet
