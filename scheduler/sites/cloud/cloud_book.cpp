#include "scheduler/sites/cloud/cloud_book.hpp"

#include <algorithm>

namespace sandfleet {

CloudSandbox* CloudBook::find(SandboxId id) {
  const auto found = sandboxes_.find(id);
  return found == sandboxes_.end() ? nullptr : &found->second;
}

double CloudBook::usd_per_second(const Instance& size) const {
  return price_.usd_per_second(size.vcpus, size.memory_bytes);
}

std::optional<Budget::Balance> CloudBook::cap_in_way(const Instance& size, Duration life) const {
  return budget_.cap_passed_by(usd_per_second(size) * to_seconds(life + price_.billing_increment), clock_.wall_time());
}

CloudSandbox& CloudBook::open(const Template& spec, const Instance& size, Duration life, SandboxState state) {
  const SandboxId id = meter_.open(spec, usd_per_second(size), state);
  const Instant now = clock_.now();
  CloudSandbox& sandbox = sandboxes_[id];
  sandbox = {
      .row =
          {id, {}, size.vcpus, size.memory_bytes, std::max(price_.billing_increment, Duration(1)), clock_.wall_time()},
      .usd_per_second = usd_per_second(size),
      .began = now,
      .reserved_from = now,
      .paid_until = now + life};
  write(sandbox, /*is_reservation=*/true);
  return sandbox;
}

CloudSandbox& CloudBook::resume(const LeftRunning& left) {
  meter_.resume(left);
  CloudSandbox& sandbox = sandboxes_[left.cloud_sandbox.id];
  sandbox = {
      .row = left.cloud_sandbox,
      .usd_per_second = left.usd_per_second,
      .began = clock_.to_instant(left.cloud_sandbox.created),
      .reserved_from = clock_.to_instant(left.since),
      .paid_until = clock_.to_instant(left.cloud_sandbox.expires),
      .phase = left.cloud_sandbox.provider_id.empty() ? CloudSandbox::Phase::ordered : CloudSandbox::Phase::known,
      .is_ending = true};
  if (sandbox.phase == CloudSandbox::Phase::ordered) sandbox.began = sandbox.reserved_from;
  write(sandbox, /*is_reservation=*/false);
  return sandbox;
}

void CloudBook::learn(CloudSandbox& sandbox, const Instance& instance, Instant earliest, Instant latest) {
  sandbox.phase = CloudSandbox::Phase::known;
  sandbox.row.provider_id = instance.id;
  if (instance.vcpus > 0 && instance.memory_bytes > 0) {
    sandbox.row.vcpus = instance.vcpus;
    sandbox.row.memory_bytes = instance.memory_bytes;
    sandbox.usd_per_second = usd_per_second(instance);
  }
  const Instant reported = instance.started ? clock_.to_instant(*instance.started) : earliest;
  const Instant began = reported > latest ? earliest : std::max(reported, earliest);
  if (sandbox.reserved_from == sandbox.began) {
    sandbox.row.created += began - sandbox.began;
    sandbox.began = began;
  }
  sandbox.reserved_from = began;
  meter_.correct(sandbox.row.id, began, sandbox.usd_per_second);
  write(sandbox, /*is_reservation=*/false);
}

bool CloudBook::reserve_until(CloudSandbox& sandbox, Instant until) {
  if (until <= sandbox.paid_until) return true;
  if (budget_.cap_passed_by(to_seconds(until - sandbox.paid_until) * sandbox.usd_per_second, clock_.wall_time()))
    return false;
  sandbox.paid_until = until;
  write(sandbox, /*is_reservation=*/true);
  return true;
}

void CloudBook::correct_expiry(CloudSandbox& sandbox, Instant until) {
  sandbox.paid_until = until;
  write(sandbox, /*is_reservation=*/false);
}

void CloudBook::write(CloudSandbox& sandbox, bool is_reservation) {
  sandbox.row.expires = clock_.to_wall_time(sandbox.paid_until);
  const Period most{clock_.to_wall_time(sandbox.reserved_from), sandbox.row.expires + sandbox.row.billing_increment};
  budget_.reserve(sandbox.row.id, {most, sandbox.usd_per_second});
  meter_.note_cloud_sandbox(sandbox.row, is_reservation);
}

void CloudBook::close(SandboxId id, std::string reason, Instant ended) {
  const CloudSandbox& sandbox = sandboxes_.at(id);
  ended = std::max(sandbox.reserved_from, std::min(ended, sandbox.paid_until));
  const Duration increment = sandbox.row.billing_increment;
  const Duration rounding = (increment - ((ended - sandbox.began) % increment)) % increment;
  const double rounding_usd = to_seconds(rounding) * sandbox.usd_per_second;
  const Period real{clock_.to_wall_time(sandbox.reserved_from), clock_.to_wall_time(ended)};
  budget_.settle(id, {real, sandbox.usd_per_second}, rounding_usd, clock_.wall_time());
  // A sandbox that never ran must cost nothing, though the meter's start for it may be a tick of the clock earlier.
  meter_.close(id, std::move(reason), ended == sandbox.began ? Instant() : ended, rounding_usd);
  sandboxes_.erase(id);
}

void CloudBook::close_unseen(SandboxId id) {
  budget_.let_lapse(id, clock_.wall_time());
  meter_.close(id, "never_created", Instant(), 0);
  sandboxes_.erase(id);
}

}  // namespace sandfleet
