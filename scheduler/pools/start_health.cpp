#include "scheduler/pools/start_health.hpp"

#include <spdlog/spdlog.h>

namespace sandfleet {

// A start that fails at a provider may still be billed, so retries there are further apart.
StartHealth::StartHealth(const SiteTraits& site)
    : starts_cost_money_(site.is_billed_by_provider()),
      backoff_(starts_cost_money_ ? StartBackoff(std::chrono::seconds(30)) : StartBackoff()),
      start_time_(site.usual_start_time) {}

void StartHealth::note_success(const Template& spec) {
  if (failure_) spdlog::info("template {}: sandboxes start again on {}", spec.name, spec.backend);
  forget_failures();
}

void StartHealth::forget_failures() {
  failure_.reset();
  backoff_.succeeded();
}

void StartHealth::note_failure(const Template& spec, int streak_at_start, StartFailure failure, Instant now) {
  if (ignores_failures_) return;
  if (!failure_ || failure_->cause != failure.cause) {
    spdlog::warn("template {}: {}: {}", spec.name, failure.is_unavailable ? "unavailable" : "a start failed",
                 failure.cause);
  }
  failure_ = std::move(failure);
  backoff_.failed(streak_at_start, now);
  ++failed_starts_;
}

// Each successful start resets the backoff, so a backend that loses every sandbox at once would be paid for start after
// start. Such losses are counted apart, and the backoff is advanced by their number.
void StartHealth::note_idle_loss(const Template& spec, Instant ready_at, Instant now) {
  constexpr Duration kSoon = std::chrono::minutes(1);
  if (!starts_cost_money_ || failure_ || now - ready_at > kSoon) return;
  early_losses_ = now - std::exchange(last_early_loss_, now) > 2 * kSoon ? 1 : std::min(early_losses_ + 1, 16);
  for (int earlier = 1; earlier < early_losses_; ++earlier) backoff_.failed(backoff_.streak(), now);
  note_failure(spec, backoff_.streak(), {fmt::format("a sandbox on {} was lost soon after its start", spec.backend)},
               now);
}

void StartHealth::note_if_hung(const Template& spec, Instant ordered, Instant now) {
  const Duration patience = std::max<Duration>(std::chrono::seconds(5), 4 * start_time_);
  if (failure_ || now - ordered <= patience) return;
  const std::string cause =
      fmt::format("a start on {} has taken more than {:.0f} s", spec.backend, to_seconds(patience));
  note_failure(spec, backoff_.streak(), {cause}, now);
}

}  // namespace sandfleet
