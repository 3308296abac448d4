#pragma once

#include <map>

#include "backends/provider.hpp"
#include "cost_model/budget.hpp"
#include "cost_model/catalogue.hpp"
#include "scheduler/metering/meter.hpp"

namespace sandfleet {

// One cloud sandbox, from the moment that money is reserved for it until its end is confirmed.
struct CloudSandbox {
  enum class Phase : std::uint8_t {
    unordered,  // The provider has certainly not created it.
    ordered,    // The request was sent and has no clear answer, so the sandbox may exist.
    known,      // The provider has given its id.
  };

  CloudSandboxRow row;
  double usd_per_second = 0;
  Instant began;
  Instant reserved_from;  // Later than `began` if an earlier daemon has paid for a part.
  Instant paid_until;     // The provider ends it by then at the latest.
  Instant safe_until;     // The provider does not end it before this.
  Phase phase = Phase::unordered;

  Duration life_needed{};         // How much life it must have left to be sure to outlast a run.
  Duration longest_gap{};         // If it is kept: how much life it should have left, to outlast a restart.
  Instant renewable_from;         // No renewal is tried before this.
  Sandbox* connection = nullptr;  // Valid once it has started, and until it is ending.
  bool is_ending = false;         // Or was let go. Either way, it is not renewed.
  bool is_out_of_budget = false;  // The budget refused its last renewal.
};

// The sandboxes that cost money at one provider. Each change goes to the ledger and to the budget together, so that the
// two agree. The CloudSite owns it.
class CloudBook {
 public:
  CloudBook(Clock& clock, Meter& meter, Budget& budget, CloudPrice price)
      : clock_(clock), meter_(meter), budget_(budget), price_(std::move(price)) {}

  [[nodiscard]] std::map<SandboxId, CloudSandbox>& all() { return sandboxes_; }
  [[nodiscard]] const CloudSandbox& at(SandboxId id) const { return sandboxes_.at(id); }
  [[nodiscard]] CloudSandbox* find(SandboxId id);
  [[nodiscard]] const CloudPrice& price() const { return price_; }
  [[nodiscard]] double usd_per_second(const Instance& size) const;

  // The budget's cap that a new sandbox would pass within `life`, if any.
  [[nodiscard]] std::optional<Budget::Balance> cap_in_way(const Instance& size, Duration life) const;
  [[nodiscard]] bool is_over_cap() const { return budget_.cap_passed_by(0, clock_.wall_time()).has_value(); }

  // Opens a new sandbox's row, and reserves the money for `life`.
  CloudSandbox& open(const Template& spec, const Instance& size, Duration life, SandboxState state);

  // Takes over a sandbox that an earlier daemon left.
  CloudSandbox& resume(const LeftRunning& left);

  // Takes the id, the size and the start from the provider's `instance`. A start outside the bounds means that the
  // clocks disagree, and `earliest` is then used.
  void learn(CloudSandbox& sandbox, const Instance& instance, Instant earliest, Instant latest);

  // Reserves the money for a longer life. Gives false, and changes nothing, if that would pass a cap.
  [[nodiscard]] bool reserve_until(CloudSandbox& sandbox, Instant until);

  // Records an expiry that the provider has set already, so no cap can refuse it.
  void correct_expiry(CloudSandbox& sandbox, Instant until);

  void close(SandboxId id, std::string reason, Instant ended);

  // Closes a sandbox that was ordered and never seen. It is charged nothing, but its money stays reserved for as long
  // as it could last.
  void close_unseen(SandboxId id);

 private:
  void write(CloudSandbox& sandbox, bool is_reservation);

  Clock& clock_;
  Meter& meter_;
  Budget& budget_;
  CloudPrice price_;
  std::map<SandboxId, CloudSandbox> sandboxes_;
};

}  // namespace sandfleet
