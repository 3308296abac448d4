#include "scheduler/sites/cloud/cloud_site.hpp"

#include <spdlog/spdlog.h>

#include "async/sleep.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Kind = ProviderError::Kind;

// The scheduler counts a site's room in bytes, but a plan limits both vCPUs and memory. So the whole plan counts as
// this many "bytes", and a sandbox takes its share of the vCPUs or of the memory, whichever is larger.
constexpr double kWholePlan = 1e12;
constexpr double kMostSandboxes = 100'000;

// A run that takes longer, or a long-lived sandbox, depends on renewals. Reserving a day ahead would tie up the budget.
constexpr Duration kMostLifeNeeded = 5min;

}  // namespace

CloudSite::CloudSite(Executor executor, Clock& clock, Meter& meter, Budget& budget, std::unique_ptr<Provider> provider,
                     const CloudSiteSettings& settings, const std::vector<LeftRunning>& left_running)
    : Site({.billing = Billing::provider, .confirms_slowly = true, .usual_start_time = 2s}),
      executor_(std::move(executor)),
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

Duration CloudSite::life_needed_for(const Template& spec) const {
  return std::min({spec.limits.timeout, kMostLifeNeeded, longest_life_ / 2});
}

// The life to ask of the provider: what a run needs, and two renewal periods more, so that a failed renewal can be
// retried for a whole period. It is rounded up to the provider's step, and stays within the plan's longest life.
Duration CloudSite::life_for(Duration life_needed, Duration age) const {
  const Duration step = provider_->life_step();
  const Duration wanted = life_needed + (2 * renew_every_) + step - Duration(1);
  return std::min(wanted, longest_life_ - age) / step * step;
}

Duration CloudSite::first_reservation_for(const Template& spec) const {
  return life_for(life_needed_for(spec), {}) + Provider::kCreateDeadline;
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
  if (life_for(life_needed_for(spec), {}) <= Duration(0))
    return "the plan's max_lifetime_s is less than any that can be set";
  return provider_->find_obstacle(spec);
}

Task<OrStartFailure<void>> CloudSite::provision(const Template& spec, std::stop_token /*stop*/) {
  if (auto obstacle = find_obstacle(spec)) co_return tl::make_unexpected(StartFailure{std::move(*obstacle), true});
  co_return OrStartFailure<void>();
}

std::optional<SandboxId> CloudSite::open(const Template& spec, std::int64_t /*bytes*/) {
  if (budget_refusal(spec)) return std::nullopt;
  CloudSandbox& sandbox = book_.open(spec, size_of(spec), first_reservation_for(spec), SandboxState::starting);
  sandbox.life_needed = life_needed_for(spec);
  return sandbox.row.id;
}

Task<OrStartFailure<std::unique_ptr<Sandbox>>> CloudSite::start(SandboxId id, const Template& spec,
                                                                std::stop_token stop) {
  CloudSandbox& sandbox = book_.all().at(id);
  const Instant sent = clock_.now();
  Instance instance;
  try {
    instance = co_await create(sandbox, spec);
  } catch (const ProviderError& error) {
    const bool was_made = sandbox.phase == CloudSandbox::Phase::known;
    const bool is_throttled = error.kind() == Kind::throttled && !was_made;
    if (is_throttled) pace_.note_refusal(sent, error.retry_after(), clock_.now());
    if (!was_made && error.kind() != Kind::unclear) sandbox.phase = CloudSandbox::Phase::unordered;
    co_return tl::make_unexpected(StartFailure{.cause = error.what(), .is_deferred = is_throttled});
  }
  pace_.note_success(sent);
  if (book_.is_over_cap()) co_return tl::make_unexpected(StartFailure{.cause = "over budget", .is_deferred = true});
  note_expiry(sandbox, instance);
  if (is_due(sandbox)) co_await renew(id);
  auto connected = co_await provider_->connect(std::move(instance), spec, stop);
  if (connected && will_outlast_run(id)) sandbox.connection = connected->get();
  if (!connected || will_outlast_run(id)) co_return connected;
  co_await (*connected)->destroy();
  co_return tl::make_unexpected(StartFailure{"the sandbox would expire before a run could end, and was not renewed"});
}

// A cancelled start does not abandon this call, as the provider would create the sandbox anyway and we would lack its
// id.
Task<Instance> CloudSite::create(CloudSandbox& sandbox, const Template& spec) {
  const Duration life = life_for(sandbox.life_needed, {});
  const Instant sent = clock_.now();
  const DelayedStop grace = reaper_.grace();
  sandbox.phase = CloudSandbox::Phase::ordered;
  sandbox.renewable_from = Instant::max();
  Instance instance = co_await provider_->create(sandbox.row.id, spec, life, grace.token());
  const Instant answered = clock_.now();
  book_.learn(sandbox, instance, sent, answered);
  book_.correct_expiry(sandbox, answered + life);

  sandbox.safe_until = sent + life;

  if (instance.vcpus <= 0) co_await complete(instance, grace.token());
  book_.learn(sandbox, instance, sent, answered);
  note_size(spec, instance);
  co_return instance;
}

// Fetches the size, which the reply to the creation left out. The sandbox is paid for by now, so a failed call is
// retried.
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

// If the provider gave another life than was asked for, a renewal becomes due, which sets the life right.
void CloudSite::note_expiry(CloudSandbox& sandbox, const Instance& instance) {
  sandbox.renewable_from = {};
  if (!instance.started || !instance.expires) return;
  const Instant given =
      sandbox.began + std::min<Duration>(*instance.expires - *instance.started, std::chrono::days(366));
  sandbox.safe_until = std::min(sandbox.safe_until, given);
  if (given <= sandbox.paid_until + Provider::kCallDeadline) return;
  book_.correct_expiry(sandbox, given);
  sandbox.safe_until = clock_.now();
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

void CloudSite::note_kept(SandboxId id, Duration longest_gap) {
  book_.all().at(id).longest_gap = longest_gap;
  spawn(executor_, renew(id));
}

// The sandbox stays in the book, so that the last sweep spares it.
void CloudSite::let_go(SandboxId id) { book_.all().at(id).is_ending = true; }

std::unique_ptr<Sandbox> CloudSite::adopt(SandboxId id, const Template& spec, const std::string& handle,
                                          bool /*is_frozen*/) {
  CloudSandbox& sandbox = book_.all().at(id);
  std::unique_ptr<Sandbox> adopted = provider_->adopt(id, spec, handle);
  if (!adopted) return nullptr;
  reaper_.spare(id);
  sandbox.is_ending = false;
  sandbox.connection = adopted.get();
  sandbox.life_needed = life_needed_for(spec);
  sandbox.safe_until = clock_.now();  // The last daemon's last renewal may have failed, so one is due at once.
  return adopted;
}

// The reaper has the sandbox among those left running, and closes its row. The tenant pays no more until then.
void CloudSite::close_unadopted(SandboxId id) { meter_.enter(id, SandboxState::stopping, book_.at(id).usd_per_second); }

// A sandbox that has idled for much of the plan's longest life would leave little of it to a long-lived lease.
bool CloudSite::will_outlast_run(SandboxId id) const {
  const CloudSandbox& sandbox = book_.at(id);
  const Instant now = clock_.now();
  return sandbox.safe_until - now >= sandbox.life_needed && now - sandbox.began <= longest_life_ / 4;
}

// A renewal is rounded down to the provider's step, and `renew_those_due` ends a sandbox up to a second early.
Instant CloudSite::latest_end(SandboxId id) const {
  return book_.at(id).began + longest_life_ - provider_->life_step() - 1s;
}

bool CloudSite::is_due(const CloudSandbox& sandbox) const {
  const Instant now = clock_.now();
  if (sandbox.phase != CloudSandbox::Phase::known || sandbox.is_ending || now < sandbox.renewable_from) return false;
  return sandbox.safe_until - now < std::max(sandbox.life_needed, sandbox.longest_gap) + renew_every_ ||
         has_life_to_give_back(sandbox);
}

// Once a cap has been lowered below what is reserved, a kept sandbox gives back the life that was to cover a restart.
bool CloudSite::has_life_to_give_back(const CloudSandbox& sandbox) const {
  return is_over_cap_ && sandbox.longest_gap > sandbox.life_needed &&
         sandbox.safe_until - clock_.now() > life_for(sandbox.life_needed, {});
}

// Returns the life to ask for, with its money reserved, or nothing if there is to be no renewal now. A kept sandbox for
// which the budget cannot cover a restart is renewed like any other.
std::optional<Duration> CloudSite::reserve_renewal(CloudSandbox& sandbox) {
  const Instant now = clock_.now();
  if (has_life_to_give_back(sandbox)) return life_for(sandbox.life_needed, {});
  for (const Duration needed : {std::max(sandbox.life_needed, sandbox.longest_gap), sandbox.life_needed}) {
    const Duration life = life_for(needed, now - sandbox.began);
    // To Daytona a life of 0 means for ever.
    if (life <= Duration(0) || now + life <= sandbox.safe_until) return std::nullopt;
    if (sandbox.safe_until - now >= needed + renew_every_) return std::nullopt;
    const bool is_reserved = book_.reserve_until(sandbox, now + life + Provider::kCallDeadline);
    sandbox.is_out_of_budget = !is_reserved && needed == sandbox.life_needed;
    if (is_reserved) return life;
  }
  return std::nullopt;
}

void CloudSite::renew_those_due() {
  const Instant next = clock_.now() + std::min<Duration>(1s, renew_every_ / 4);
  renewals_due_->set(next);
  is_over_cap_ = book_.is_over_cap();
  for (auto& [id, sandbox] : book_.all()) {
    if (is_due(sandbox)) spawn(executor_, renew(id));
    // A provider that missed the expiry would go on billing for what no reservation covers.
    if (!sandbox.is_ending && sandbox.connection != nullptr && next >= sandbox.paid_until) sandbox.connection->kill();
  }
}

// The sandbox may end during each wait, so it is looked up anew afterwards.
Task<> CloudSite::renew(SandboxId id) {
  CloudSandbox* sandbox = book_.find(id);
  if (sandbox == nullptr || !is_due(*sandbox)) co_return;
  const Instant paid_until = sandbox->paid_until;
  const std::optional<Duration> reserved = reserve_renewal(*sandbox);
  if (!reserved) co_return;
  const Duration life = *reserved;
  sandbox->renewable_from = Instant::max();
  const std::string provider_id = sandbox->row.provider_id;

  ++renewals_;
  const DelayedStop grace = reaper_.grace();
  const auto committed = co_await meter_.queue().commit();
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

  sandbox = book_.find(id);
  if (sandbox == nullptr) co_return;
  Instant expiry = failure ? paid_until : clock_.now() + life;
  if (failure && failure->kind() == Kind::unclear) {
    // Either life may hold now, and the new one can be the shorter.
    expiry = std::max(expiry, clock_.now() + life);
    sandbox->safe_until = std::min(sandbox->safe_until, sent + life);
  }
  if (!sandbox->is_ending) book_.correct_expiry(*sandbox, expiry);
  if (!failure) sandbox->safe_until = sent + life;
  sandbox->renewable_from = clock_.now() + std::max(renew_every_ / 8, failure ? failure->retry_after() : Duration(0));
  if (failure && !sandbox->is_ending) spdlog::warn("cannot renew {}: {}", provider_id, failure->what());
}

Task<> CloudSite::unprovision() {
  renewals_due_.reset();
  co_await reaper_.finish();
  while (renewals_ > 0) co_await renewed_.wait();
}

}  // namespace sandfleet
