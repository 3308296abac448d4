#include "scheduler/sites/cloud/cloud_book.hpp"

#include <algorithm>

namespace sandfleet {

CloudSandbox* CloudBook::find(SandboxId id) {
  const auto found = book_.find(id);
  return found == book_.end() ? nullptr : &found->second;
}

double CloudBook::usd_per_second(const Instance& size) const {
  return price_.usd_per_second(size.vcpus, size.memory_bytes);
}

std::optional<Budget::Standing> CloudBook::cap_in_way(const Instance& size, Duration life) const {
  return budget_.cap_passed_by(usd_per_second(size) * to_seconds(life + price_.billing_increment), clock_.wall_time());
}

CloudSandbox& CloudBook::open(const Template& spec, const Instance& size, Duration life, SandboxState state) {
  const SandboxId id = meter_.open(spec, usd_per_second(size), state);
  const Instant now = clock_.now();
  CloudSandbox& rental = book_[id];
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

CloudSandbox& CloudBook::resume(const LeftRunning& left) {
  meter_.resume(left);
  CloudSandbox& rental = book_[left.cloud_sandbox.id];
  rental = {.row = left.cloud_sandbox,
            .usd_per_second = left.usd_per_second,
            .began = clock_.to_instant(left.cloud_sandbox.created),
            .reserved_from = clock_.to_instant(left.since),
            .paid_until = clock_.to_instant(left.cloud_sandbox.expires),
            .phase = left.cloud_sandbox.provider_id.empty() ? CloudSandbox::Phase::ordered : CloudSandbox::Phase::known,
            .is_ending = true};
  if (rental.phase == CloudSandbox::Phase::ordered) rental.began = rental.reserved_from;
  write(rental, /*is_reservation=*/false);
  return rental;
}

void CloudBook::describe(CloudSandbox& rental, const Instance& instance, Instant earliest, Instant latest) {
  rental.phase = CloudSandbox::Phase::known;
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

bool CloudBook::reserve_until(CloudSandbox& rental, Instant until) {
  if (until <= rental.paid_until) return true;
  if (budget_.cap_passed_by(to_seconds(until - rental.paid_until) * rental.usd_per_second, clock_.wall_time()))
    return false;
  rental.paid_until = until;
  write(rental, /*is_reservation=*/true);
  return true;
}

void CloudBook::correct_expiry(CloudSandbox& rental, Instant until) {
  rental.paid_until = until;
  write(rental, /*is_reservation=*/false);
}

void CloudBook::write(CloudSandbox& rental, bool is_reservation) {
  rental.row.expires = clock_.to_wall_time(rental.paid_until);
  const Period most{clock_.to_wall_time(rental.reserved_from), rental.row.expires + rental.row.billing_increment};
  budget_.reserve(rental.row.id, {most, rental.usd_per_second});
  meter_.note_cloud_sandbox(rental.row, is_reservation);
  meter_.commit_soon();
}

void CloudBook::close(SandboxId id, std::string reason, Instant ended) {
  const CloudSandbox& rental = book_.at(id);
  ended = std::max(rental.reserved_from, std::min(ended, rental.paid_until));
  const Duration increment = rental.row.billing_increment;
  const Duration rounding = (increment - ((ended - rental.began) % increment)) % increment;
  const double rounding_usd = to_seconds(rounding) * rental.usd_per_second;
  const Period real{clock_.to_wall_time(rental.reserved_from), clock_.to_wall_time(ended)};
  budget_.settle(id, {real, rental.usd_per_second}, rounding_usd, clock_.wall_time());
  // The meter's own start for it may differ by a tick of the clock, and one that never ran must come to nothing.
  meter_.close(id, std::move(reason), ended == rental.began ? Instant() : ended, rounding_usd);
  meter_.commit_soon();
  book_.erase(id);
}

void CloudBook::close_unseen(SandboxId id) {
  budget_.let_lapse(id, clock_.wall_time());
  meter_.close(id, "never_created", Instant(), 0);
  meter_.commit_soon();
  book_.erase(id);
}

}  // namespace sandfleet
