#include "scheduler/cloud/rentals.hpp"

#include <algorithm>

namespace sandfleet {

Rental* Rentals::find(SandboxId id) {
  const auto found = rentals_.find(id);
  return found == rentals_.end() ? nullptr : &found->second;
}

double Rentals::usd_per_second(const Instance& size) const {
  return price_.usd_per_second(size.vcpus, size.memory_bytes);
}

std::optional<Budget::Standing> Rentals::cap_in_way(const Instance& size, Duration life) const {
  return budget_.cap_passed_by(usd_per_second(size) * to_seconds(life + price_.billing_increment), clock_.wall_time());
}

Rental& Rentals::open(const Template& spec, const Instance& size, Duration life, SandboxState state) {
  const SandboxId id = meter_.open(spec, usd_per_second(size), state);
  const Instant now = clock_.now();
  Rental& rental = rentals_[id];
  rental = {
      .row =
          {id, {}, size.vcpus, size.memory_bytes, std::max(price_.billing_increment, Duration(1)), clock_.wall_time()},
      .usd_per_second = usd_per_second(size),
      .began = now,
      .reserved_from = now,
      .paid_until = now + life};
  write(rental, /*is_reservation=*/true);
  return rental;
}

Rental& Rentals::resume(const LeftRunning& left) {
  meter_.resume(left);
  Rental& rental = rentals_[left.rental.id];
  rental = {.row = left.rental,
            .usd_per_second = left.usd_per_second,
            .began = clock_.to_instant(left.rental.created),
            .reserved_from = clock_.to_instant(left.since),
            .paid_until = clock_.to_instant(left.rental.expires),
            .phase = left.rental.provider_id.empty() ? Rental::Phase::ordered : Rental::Phase::known,
            .is_ending = true};
  if (rental.phase == Rental::Phase::ordered) rental.began = rental.reserved_from;
  write(rental, /*is_reservation=*/false);
  return rental;
}

void Rentals::describe(Rental& rental, const Instance& instance, Instant earliest, Instant latest) {
  rental.phase = Rental::Phase::known;
  rental.row.provider_id = instance.id;
  if (instance.vcpus > 0 && instance.memory_bytes > 0) {
    rental.row.vcpus = instance.vcpus;
    rental.row.memory_bytes = instance.memory_bytes;
    rental.usd_per_second = usd_per_second(instance);
  }
  const Instant reported = instance.started ? clock_.to_instant(*instance.started) : earliest;
  const Instant began = reported > latest ? earliest : std::max(reported, earliest);
  if (rental.reserved_from == rental.began) {
    rental.row.created += began - rental.began;
    rental.began = began;
  }
  rental.reserved_from = began;
  meter_.restate(rental.row.id, began, rental.usd_per_second);
  write(rental, /*is_reservation=*/false);
}

bool Rentals::reserve_until(Rental& rental, Instant until) {
  if (until <= rental.paid_until) return true;
  if (budget_.cap_passed_by(to_seconds(until - rental.paid_until) * rental.usd_per_second, clock_.wall_time()))
    return false;
  rental.paid_until = until;
  write(rental, /*is_reservation=*/true);
  return true;
}

void Rentals::correct_expiry(Rental& rental, Instant until) {
  rental.paid_until = until;
  write(rental, /*is_reservation=*/false);
}

void Rentals::write(Rental& rental, bool is_reservation) {
  rental.row.expires = clock_.to_wall_time(rental.paid_until);
  const Period most{clock_.to_wall_time(rental.reserved_from), rental.row.expires + rental.row.billing_increment};
  budget_.reserve(rental.row.id, {most, rental.usd_per_second});
  meter_.note_rental(rental.row, is_reservation);
  meter_.commit_soon();
}

void Rentals::close(SandboxId id, std::string reason, Instant ended) {
  const Rental& rental = rentals_.at(id);
  ended = std::max(rental.reserved_from, std::min(ended, rental.paid_until));
  const Duration increment = rental.row.billing_increment;
  const Duration rounding = (increment - ((ended - rental.began) % increment)) % increment;
  const double rounding_usd = to_seconds(rounding) * rental.usd_per_second;
  const Period real{clock_.to_wall_time(rental.reserved_from), clock_.to_wall_time(ended)};
  budget_.settle(id, {real, rental.usd_per_second}, rounding_usd, clock_.wall_time());
  // The meter's own start for it may differ by a tick of the clock, and one that never ran must come to nothing.
  meter_.close(id, std::move(reason), ended == rental.began ? Instant() : ended, rounding_usd);
  meter_.commit_soon();
  rentals_.erase(id);
}

void Rentals::close_unseen(SandboxId id) {
  budget_.let_lapse(id, clock_.wall_time());
  meter_.close(id, "never_created", Instant(), 0);
  meter_.commit_soon();
  rentals_.erase(id);
}

}  // namespace sandfleet
