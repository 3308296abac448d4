#include "scheduler/capacity/lease_price.hpp"

#include <cstdlib>

#include "scheduler/lease.hpp"

namespace sandfleet {
namespace {

constexpr Duration kFirstPriceCheck = std::chrono::seconds(1);
constexpr Duration kLongestPriceGap = std::chrono::seconds(64);

// Each change of price is a row in the ledger, and the kernel's count moves a little by itself.
bool is_worth_a_row(std::int64_t charged_bytes, std::int64_t held_bytes) {
  return charged_bytes <= 0 || std::abs(held_bytes - charged_bytes) > std::max(kMiB, charged_bytes / 16);
}

}  // namespace

LeasePrice::LeasePrice(Executor executor, Clock& clock, std::weak_ptr<Lease> lease,
                       std::shared_ptr<UsageMonitor> monitor)
    : executor_(std::move(executor)),
      clock_(clock),
      lease_(std::move(lease)),
      monitor_(std::move(monitor)),
      next_measurement_(clock.make_alarm([this] { spawn(executor_, measure(shared_from_this())); })) {}

void LeasePrice::set_charge(std::int64_t bytes, bool is_from_start) {
  charged_bytes_ = bytes;
  if (const std::shared_ptr<Lease> lease = lease_.lock()) lease->charge_for(bytes, is_from_start);
}

void LeasePrice::charge_as_run() {
  ++changes_;
  gap_ = {};
  if (const std::shared_ptr<Lease> lease = lease_.lock()) set_charge(lease->billed_bytes(), /*is_from_start=*/false);
}

void LeasePrice::charge_nothing() {
  ++changes_;
  gap_ = {};
  set_charge(0, /*is_from_start=*/false);
}

void LeasePrice::charge_as_held_soon() {
  ++changes_;
  gap_ = kFirstPriceCheck;
  next_measurement_->set(clock_.now() + gap_);
}

void LeasePrice::charge_as_held(std::int64_t bytes, bool is_from_start) {
  if (bytes > 0 && is_worth_a_row(charged_bytes_, bytes)) set_charge(bytes, is_from_start);
  charge_as_held_soon();
}

Task<> LeasePrice::measure(std::shared_ptr<LeasePrice> self) {
  const std::shared_ptr<Lease> kept = self->lease_.lock();  // The sandbox must not be torn down under its monitor.
  if (!kept || self->gap_ == Duration(0)) co_return;
  const int changes = self->changes_;
  const std::int64_t bytes = co_await self->monitor_->held_bytes();  // 0 if the sandbox could not be reached.
  if (self->changes_ != changes) co_return;
  if (bytes > 0 && is_worth_a_row(self->charged_bytes_, bytes)) co_return self->charge_as_held(bytes);
  self->gap_ = std::min(2 * self->gap_, kLongestPriceGap);
  self->next_measurement_->set(self->clock_.now() + self->gap_);
}

}  // namespace sandfleet
