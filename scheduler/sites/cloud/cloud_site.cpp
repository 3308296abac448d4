#include "scheduler/sites/cloud/cloud_site.hpp"

#include <spdlog/spdlog.h>

#include "async/sleep.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Kind = ProviderError::Kind;

// A plan limits vCPUs and memory. A sandbox's "bytes" are its larger share of the two, out of this.
constexpr double kWholePlan = 1e12;
constexpr double kMostSandboxes = 100'000;

// A longer run, or a long lease, depends on renewals. Reserving a day ahead would tie up the budget.
constexpr Duration kLongestCover = 5min;

}  // namespace

CloudSite::CloudSite(Executor executor, Clock& clock, Meter& meter, Budget& budget, std::unique_ptr<Provider> provider,
                     const CloudSiteSettings& settings, const std::vector<LeftRunning>& left_running)
    : executor_(std::move(executor)),
      clock_(clock),
      meter_(meter),
      provider_(std::move(provider)),
      book_(clock, meter, budget, settings.price),
      reaper_(executor_, clock, *provider_, book_, settings.sweep_every, left_running),
      pace_(plan().max_creates.value, from_seconds(settings.price.create_window_s.value)),
      renew_every_(settings.renew_every),
      longest_life_(from_seconds(std::min(plan().max_lifetime_s.value, 1e9))),
      renewals_due_(clock.after({}, [this] { renew_those_due(); })) {}

Load CloudSite::capacity() const {
  const auto most = static_cast<int>(std::min(plan().max_sandboxes.value, kMostSandboxes));
  return {most - reaper_.strays(), static_cast<std::int64_t>(kWholePlan)};
}

Instance CloudSite::size_of(const Template& spec) const {
  const auto found = sizes_.find(spec.name);
  if (found != sizes_.end()) return found->second;
  const CloudPrice& price = book_.price();
  if (price.find_image(spec.image()) == nullptr) return provider_->likely_size(spec);
  const SandboxSize limits{spec.limits.cpu, static_cast<double>(spec.limits.memory_bytes) / kGiB};
  const SandboxSize billed = price.size_billed(limits, spec.image());
  return {.vcpus = billed.vcpus, .memory_bytes = static_cast<std::int64_t>(billed.memory_gib * kGiB)};
}

double CloudSite::share_of_plan(const Instance& size) const {
  return std::max(size.vcpus / plan().max_vcpus.value,
                  static_cast<double>(size.memory_bytes) / kGiB / plan().max_memory_gib.value);
}

Footprint CloudSite::footprint(const Template& spec, std::optional<std::int64_t> /*measured_bytes*/) const {
  const Instance size = size_of(spec);
  const auto bytes = static_cast<std::int64_t>(std::min(1.0, share_of_plan(size)) * kWholePlan);
  return {bytes, bytes, book_.usd_per_second(size)};
}

Duration CloudSite::cover_for(const Template& spec) const {
  return std::min({spec.limits.timeout, kLongestCover, longest_life_ / 2});
}

// Enough that a renewal which fails can be tried again for as long as one that succeeds lasts.
Duration CloudSite::life_for(Duration cover, Duration age) const {
  const Duration step = provider_->life_step();
  const Duration wanted = cover + (2 * renew_every_) + step - Duration(1);
  return std::min(wanted, longest_life_ - age) / step * step;
}

Duration CloudSite::first_reservation_for(const Template& spec) const {
  return life_for(cover_for(spec), {}) + Provider::kCreateDeadline;
}

std::optional<Refusal> CloudSite::budget_refusal(const Template& spec) const {
  const auto cap = book_.cap_in_way(size_of(spec), first_reservation_for(spec));
  if (!cap) return std::nullopt;
  const bool is_daily = cap->unit == TimeUnit::day;
  const Duration until_room = cap->reserved_usd > 0 ? renew_every_ : cap->period.end - clock_.wall_time();
  return Refusal{RefusalCode::budget_exhausted,
                 fmt::format("another sandbox on {} could pass the {} cloud budget of ${:g} (budget.cloud_usd_per_{}): "
                             "${:.4g} is spent and ${:.4g} reserved",
                             spec.backend, is_daily ? "daily" : "monthly", cap->cap_usd.value_or(0),
                             is_daily ? "day" : "month", cap->spent_usd, cap->reserved_usd),
                 whole_seconds(until_room)};
}

std::optional<std::string> CloudSite::find_obstacle(const Template& spec) const {
  if (share_of_plan(size_of(spec)) > 1) return fmt::format("one sandbox is more than the plan {} allows", plan().name);
  if (life_for(cover_for(spec), {}) <= Duration(0)) return "the plan's max_lifetime_s is less than any that can be set";
  return provider_->find_obstacle(spec);
}

Task<OrStartFailure<void>> CloudSite::provision(const Template& spec, std::stop_token /*stop*/) {
  if (auto obstacle = find_obstacle(spec)) co_return tl::make_unexpected(StartFailure{std::move(*obstacle), true});
  co_return OrStartFailure<void>();
}

std::optional<SandboxId> CloudSite::open(const Template& spec, std::int64_t /*bytes*/) {
  if (budget_refusal(spec)) return std::nullopt;
  CloudSandbox& rental = book_.open(spec, size_of(spec), first_reservation_for(spec), SandboxState::starting);
  rental.cover = cover_for(spec);
  return rental.row.id;
}

Task<OrStartFailure<std::unique_ptr<Sandbox>>> CloudSite::start(SandboxId id, const Template& spec,
                                                                std::stop_token stop) {
  CloudSandbox& rental = book_.all().at(id);
  const Instant sent = clock_.now();
  Instance instance;
  try {
    instance = co_await create(rental, spec);
  } catch (const ProviderError& error) {
    const bool was_made = rental.phase == CloudSandbox::Phase::known;
    const bool is_throttled = error.kind() == Kind::throttled && !was_made;
    if (is_throttled) pace_.note_refusal(sent, error.retry_after(), clock_.now());
    if (!was_made && error.kind() != Kind::unclear) rental.phase = CloudSandbox::Phase::unordered;
    co_return tl::make_unexpected(StartFailure{.cause = error.what(), .is_deferred = is_throttled});
  }
  pace_.note_success(sent);
  if (book_.is_over_cap()) co_return tl::make_unexpected(StartFailure{.cause = "over budget", .is_deferred = true});
  note_expiry(rental, instance);
  if (is_due(rental)) co_await renew(id);
  auto sandbox = co_await provider_->connect(std::move(instance), spec, stop);
  if (sandbox && will_outlast_run(id)) rental.sandbox = sandbox->get();
  if (!sandbox || will_outlast_run(id)) co_return sandbox;
  co_await (*sandbox)->destroy();
  co_return tl::make_unexpected(StartFailure{"the sandbox would expire before a run could end, and was not renewed"});
}

// It is not abandoned for a start that is cancelled, as the provider would go on and leave us without the id.
Task<Instance> CloudSite::create(CloudSandbox& rental, const Template& spec) {
  const Duration life = life_for(rental.cover, {});
  const Instant sent = clock_.now();
  const DelayedStop grace = reaper_.grace();
  rental.phase = CloudSandbox::Phase::ordered;
  rental.renewable_from = Instant::max();
  Instance instance = co_await provider_->create(rental.row.id, spec, life, grace.token());
  const Instant answered = clock_.now();
  book_.describe(rental, instance, sent, answered);
  book_.correct_expiry(rental, answered + life);

  rental.safe_until = sent + life;

  if (instance.vcpus <= 0) co_await complete(instance, grace.token());
  book_.describe(rental, instance, sent, answered);
  note_size(spec, instance);
  co_return instance;
}

// With what the reply to its creation left out. The sandbox is paid for, so one refusal does not give it up.
Task<> CloudSite::complete(Instance& instance, std::stop_token stop) {
  constexpr int kAttempts = 3;
  std::optional<Instance> detail;
  for (int attempt = 1; !detail; ++attempt) {
    try {
      detail = co_await provider_->find(instance.id, stop);
      if (!detail) throw ProviderError(Kind::gone, book_.price().name + ": the sandbox ended as soon as it was made");
    } catch (const ProviderError&) {
      if (attempt == kAttempts) throw;
    }
    if (!detail) co_await sleep(clock_, 300ms * attempt, stop);
  }
  detail->url = std::move(instance.url);
  detail->headers = std::move(instance.headers);
  instance = std::move(*detail);
}

// Another life than was asked for makes a renewal due, which sets it right.
void CloudSite::note_expiry(CloudSandbox& rental, const Instance& instance) {
  rental.renewable_from = {};
  if (!instance.started || !instance.expires) return;
  const Instant given =
      rental.began + std::min<Duration>(*instance.expires - *instance.started, std::chrono::days(366));
  rental.safe_until = std::min(rental.safe_until, given);
  if (given <= rental.paid_until + Provider::kCallDeadline) return;
  book_.correct_expiry(rental, given);
  rental.safe_until = clock_.now();
}

void CloudSite::note_size(const Template& spec, const Instance& instance) {
  if (instance.vcpus <= 0 || instance.memory_bytes <= 0) return;
  const bool is_first =
      sizes_.insert_or_assign(spec.name, Instance{.vcpus = instance.vcpus, .memory_bytes = instance.memory_bytes})
          .second;
  if (!is_first || instance.memory_bytes >= spec.limits.memory_bytes) return;
  spdlog::warn("template {}: its image on {} has {} MiB, which is less than its memory_mib", spec.name, spec.backend,
               instance.memory_bytes / kMiB);
}

// One that has idled for much of the plan's longest life would leave little of it to a long lease.
bool CloudSite::will_outlast_run(SandboxId id) const {
  const CloudSandbox& rental = book_.at(id);
  const Instant now = clock_.now();
  return rental.safe_until - now >= rental.cover && now - rental.began <= longest_life_ / 4;
}

// A renewal is rounded down to the provider's step, and `renew_those_due` ends a sandbox up to a second early.
Instant CloudSite::latest_end(SandboxId id) const {
  return book_.at(id).began + longest_life_ - provider_->life_step() - 1s;
}

bool CloudSite::is_due(const CloudSandbox& rental) const {
  const Instant now = clock_.now();
  return rental.phase == CloudSandbox::Phase::known && !rental.is_ending && now >= rental.renewable_from &&
         rental.safe_until - now < rental.cover + renew_every_;
}

void CloudSite::renew_those_due() {
  const Instant next = clock_.now() + std::min<Duration>(1s, renew_every_ / 4);
  renewals_due_->set(next);
  for (auto& [id, rental] : book_.all()) {
    if (is_due(rental)) spawn(executor_, renew(id));
    // A provider that missed the expiry would go on billing for what no reservation covers.
    if (!rental.is_ending && rental.sandbox != nullptr && next >= rental.paid_until) rental.sandbox->kill();
  }
}

// The rental may end during each wait, so it is looked up anew after them.
Task<> CloudSite::renew(SandboxId id) {
  CloudSandbox* rental = book_.find(id);
  if (rental == nullptr || !is_due(*rental)) co_return;
  const Duration life = life_for(rental->cover, clock_.now() - rental->began);
  const Instant paid_until = rental->paid_until;
  // To Daytona a life of 0 means for ever.
  if (life <= Duration(0) || clock_.now() + life <= rental->safe_until) co_return;
  rental->is_out_of_budget = !book_.reserve_until(*rental, clock_.now() + life + Provider::kCallDeadline);
  if (rental->is_out_of_budget) co_return;
  rental->renewable_from = Instant::max();
  const std::string provider_id = rental->row.provider_id;

  ++renewals_;
  const DelayedStop grace = reaper_.grace();
  const auto committed = co_await meter_.commit();
  const Instant sent = clock_.now();
  std::optional<ProviderError> failure;
  try {
    if (!committed) throw ProviderError(Kind::refused, "the ledger cannot be written");
    co_await provider_->renew(provider_id, life, grace.token());
  } catch (const ProviderError& error) {
    failure = error;
  }
  --renewals_;
  renewed_.notify();

  rental = book_.find(id);
  if (rental == nullptr) co_return;
  const bool may_have_worked = !failure || failure->kind() == Kind::unclear;
  if (!rental->is_ending) book_.correct_expiry(*rental, may_have_worked ? clock_.now() + life : paid_until);
  if (!failure) rental->safe_until = sent + life;
  rental->renewable_from = clock_.now() + std::max(renew_every_ / 8, failure ? failure->retry_after() : Duration(0));
  if (failure && !rental->is_ending) spdlog::warn("cannot renew {}: {}", provider_id, failure->what());
}

Task<> CloudSite::unprovision() {
  renewals_due_.reset();
  co_await reaper_.finish();
  while (renewals_ > 0) co_await renewed_.wait();
}

}  // namespace sandfleet
