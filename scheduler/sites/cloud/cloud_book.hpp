#pragma once

#include <map>

#include "backends/provider.hpp"
#include "cost_model/budget.hpp"
#include "cost_model/catalogue.hpp"
#include "scheduler/meter.hpp"

namespace sandfleet {

// One cloud sandbox, from its reservation to its confirmed end.
struct CloudSandbox {
  enum class Phase : std::uint8_t { unordered, ordered, known };  // Only one that is known has a provider's id.

  CloudSandboxRow row;
  double usd_per_second = 0;
  Instant began;
  Instant reserved_from;  // Later than `began` if an earlier daemon has paid for a part.
  Instant paid_until;     // The provider ends it by then,
  Instant safe_until;     // and not before this.
  Phase phase = Phase::unordered;

  Duration cover{};  // The life that it needs ahead of it.
  Instant renewable_from;
  Sandbox* sandbox = nullptr;  // Once it has started, and until it is ending.
  bool is_ending = false;
  bool is_out_of_budget = false;  // The budget refused its last renewal.
};

// One cloud's books. Each change goes to the ledger and to the budget, so that the two agree.
class CloudBook {
 public:
  CloudBook(Clock& clock, Meter& meter, Budget& budget, CloudPrice price)
      : clock_(clock), meter_(meter), budget_(budget), price_(std::move(price)) {}

  [[nodiscard]] std::map<SandboxId, CloudSandbox>& all() { return book_; }
  [[nodiscard]] const CloudSandbox& at(SandboxId id) const { return book_.at(id); }
  [[nodiscard]] CloudSandbox* find(SandboxId id);
  [[nodiscard]] const CloudPrice& price() const { return price_; }
  [[nodiscard]] double usd_per_second(const Instance& size) const;

  // The cap that a new sandbox would pass within `life`.
  [[nodiscard]] std::optional<Budget::Standing> cap_in_way(const Instance& size, Duration life) const;
  [[nodiscard]] bool is_over_cap() const { return budget_.cap_passed_by(0, clock_.wall_time()).has_value(); }

  CloudSandbox& open(const Template& spec, const Instance& size, Duration life, SandboxState state);
  CloudSandbox& resume(const LeftRunning& left);

  // Takes in what the provider says of it. As its clock is not ours, a start outside the bounds counts as the earliest.
  void describe(CloudSandbox& rental, const Instance& instance, Instant earliest, Instant latest);

  // False if that would pass a cap.
  [[nodiscard]] bool reserve_until(CloudSandbox& rental, Instant until);

  // For what has been done already, so it asks no cap.
  void correct_expiry(CloudSandbox& rental, Instant until);

  void close(SandboxId id, std::string reason, Instant ended);

  // One that was ordered and has not been seen. It is free, but stays reserved as long as it could last.
  void close_unseen(SandboxId id);

 private:
  void write(CloudSandbox& rental, bool is_reservation);

  Clock& clock_;
  Meter& meter_;
  Budget& budget_;
  CloudPrice price_;
  std::map<SandboxId, CloudSandbox> book_;
};

}  // namespace sandfleet
