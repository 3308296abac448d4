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
                     const std::vector<Template>& templates, const SchedulerSettings& settings)
    : clock_(clock),
      backend_(backend),
      meter_(meter),
      limits_(settings.queue),
      fleet_(executor, clock, backend, meter, templates, settings.host, [this] { dispatch(Upkeep::also_refill); }),
      housekeeping_(clock.make_alarm([this] { keep_house(); })) {
  for (const Template& spec : templates) {
    fleet_.provision(targets_.size());
    targets_.emplace_back(spec.warm_min, spec.warm_max, clock.now());
  }
  keep_house();
}

OrRefusal<const Template*> Scheduler::find_template(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Fleet::Pool& pool : fleet_.pools()) {
    if (pool.spec.name == name) return &pool.spec;
    names.emplace_back(pool.spec.name);
  }
  return refuse(RefusalCode::unknown_template, fmt::format("template: there is no \"{}\"; there are: {}",
                                                           name.substr(0, 100), fmt::join(names, ", ")));
}

Task<OrRefusal<Lease>> Scheduler::acquire(LeaseRequest request, std::stop_token cancel) {
  if (is_draining_) co_return refuse(RefusalCode::draining, "the daemon is shutting down", 1);
  const auto spec = find_template(request.template_name);
  if (!spec) co_return tl::make_unexpected(spec.error());
  const auto pool = std::ranges::find(fleet_.pools(), *spec, [](const Fleet::Pool& each) { return &each.spec; });

  Waiter waiter{std::move(request), static_cast<std::size_t>(pool - fleet_.pools().begin()), clock_.now()};
  targets_[waiter.pool].arrival(static_cast<int>(pool->ready.size()), waiter.arrived);
  queued_bytes_ += waiter.request.queued_bytes;
  const auto place = queue_.insert(queue_.end(), &waiter);
  // The queue's limits are for those who wait, so one who finds a sandbox ready gets the chance to take it.
  if (!pool->ready.empty() || !queue_refusal()) dispatch(Upkeep::waiters_only);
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
  if (!of.failure || !of.ready.empty()) return std::nullopt;
  if (of.is_unavailable()) {
    return Refusal{RefusalCode::template_unavailable,
                   fmt::format("template {} is unavailable: {}", of.spec.name, of.failure->cause)};
  }
  if (!of.backoff.is_persistent() || of.starting() > 0 || now >= of.backoff.retry_at()) return std::nullopt;
  return Refusal{RefusalCode::start_failed,
                 fmt::format("sandboxes of template {} fail to start: {}", of.spec.name, of.failure->cause),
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

void Scheduler::dispatch(Upkeep upkeep) {
  const Instant now = clock_.now();
  refuse_hopeless_waiters(now);

  std::vector<PoolView> views;
  views.reserve(targets_.size());
  for (const WarmTarget& target : targets_)
    views.push_back(fleet_.view(views.size(), is_draining_ ? 0 : target.value()));
  std::vector<std::size_t> waiting;
  waiting.reserve(queue_.size());
  for (const Waiter* waiter : queue_) waiting.push_back(waiter->pool);
  const Dispatch plan = plan_dispatch(std::move(views), waiting, fleet_.host_view(), upkeep);

  auto place = queue_.begin();
  std::size_t position = 0;
  for (const std::size_t granted : plan.grants) {
    std::advance(place, granted - std::exchange(position, granted + 1));
    Waiter& waiter = **place;
    const Fleet::Taken taken = fleet_.take(waiter.pool, std::move(waiter.request.payer));
    place = answer(place, Lease(*this, taken, /*was_warm=*/taken.ready_at <= waiter.arrived));
  }
  for (std::size_t pool = 0; pool < plan.pools.size(); ++pool) {
    for (int i = 0; i < plan.pools[pool].cancel; ++i) fleet_.cancel_start(pool);
    for (int i = 0; i < plan.pools[pool].evict; ++i) fleet_.evict(pool);
    for (int i = 0; i < plan.pools[pool].start; ++i) fleet_.start(pool);
    if (const Instant retry_at = fleet_.pools()[pool].backoff.retry_at(); retry_at > now) keep_house_by(retry_at);
  }

  if (upkeep == Upkeep::waiters_only) keep_house_by(now + kUpkeepAfterGrant);
  if (!queue_.empty()) keep_house_by(queue_.front()->arrived + limits_.wait);
  // After a refill, a pool with nothing starting is full, is failing, or has all that the host can give it.
  has_warmed_up_ = has_warmed_up_ ||
                   (upkeep == Upkeep::also_refill && std::ranges::all_of(fleet_.pools(), [](const Fleet::Pool& pool) {
                      return pool.failure || (pool.starting() == 0 && !pool.is_provisioning);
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
  keep_house_by(now + kTick);
  fleet_.tear_down_released();
  if (!is_draining_) fleet_.retry_unavailable();
  for (WarmTarget& target : targets_) target.tick(now);
  dispatch(Upkeep::also_refill);
}

void Scheduler::keep_house_by(Instant when) {
  if (when >= housekeeping_at_) return;
  housekeeping_at_ = when;
  housekeeping_->set(when);
}

std::vector<PoolStatus> Scheduler::pools() const {
  std::vector<PoolStatus> statuses;
  for (const Fleet::Pool& pool : fleet_.pools()) {
    statuses.push_back({pool.spec.name, std::string(backend_.name()), static_cast<int>(pool.ready.size()),
                        pool.starting(), pool.busy, pool.stopping, is_draining_ ? 0 : targets_[statuses.size()].value(),
                        pool.failed_starts, pool.failure});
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
