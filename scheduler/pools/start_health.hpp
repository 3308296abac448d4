#pragma once

#include <optional>

#include "pool/start_backoff.hpp"
#include "scheduler/sites/site.hpp"

namespace sandfleet {

// How one pool's starts have been going: the last failure, the backoff, and how long a start takes. Each Pool owns one.
// It logs a failure when the cause is new, and the recovery.
class StartHealth {
 public:
  explicit StartHealth(const SiteTraits& site);

  // The failure of the last start, if that failed.
  [[nodiscard]] const std::optional<StartFailure>& failure() const { return failure_; }
  [[nodiscard]] bool is_unavailable() const { return failure_ && failure_->is_unavailable; }
  [[nodiscard]] std::int64_t failed_starts() const { return failed_starts_; }
  [[nodiscard]] const StartBackoff& backoff() const { return backoff_; }
  [[nodiscard]] Duration expected_start_time() const { return start_time_; }

  void note_success(const Template& spec);
  void note_start_time(Duration time) { start_time_ = time; }

  // `streak_at_start` is the backoff's streak when the start began.
  void note_failure(const Template& spec, int streak_at_start, StartFailure failure, Instant now);

  // A ready sandbox was lost. No program has run in it, so the backend is at fault.
  void note_idle_loss(const Template& spec, Instant ready_at, Instant now);

  // Counts a start that has hung since `ordered` as a failure. A backend that hangs fails no start for a long time, and
  // leases that have another backend should not wait that out.
  void note_if_hung(const Template& spec, Instant ordered, Instant now);

  // The template has changed, so its failures say nothing any more.
  void forget_failures();

  // The daemon is stopping and fails the starts itself, which is not the backend's fault.
  void ignore_failures() { ignores_failures_ = true; }

 private:
  bool starts_cost_money_;
  StartBackoff backoff_;
  std::optional<StartFailure> failure_;
  std::int64_t failed_starts_ = 0;
  Duration start_time_;
  int early_losses_ = 0;  // Ready sandboxes that were lost soon after their start, one shortly after another.
  Instant last_early_loss_;
  bool ignores_failures_ = false;
};

}  // namespace sandfleet
