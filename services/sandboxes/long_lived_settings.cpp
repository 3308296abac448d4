// The part of LongLivedSandbox that gives it a size and a network of its own, and measures it.
#include <fmt/core.h>

#include "core/at_exit.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/own_network.hpp"
#include "services/sandboxes/own_size.hpp"

namespace sandfleet {

Limits limits_in(const Lease& lease) {
  Limits limits = lease.spec().limits;
  if (lease.sandbox().has_disk()) limits.disk_bytes = limits.on_disk_bytes;
  return limits;
}

OwnSize LongLivedSandbox::within_bounds(const OwnSize& asked, const Limits& of_template) const {
  return checked_size(asked, spec().name, of_template,
                      with_.scheduler.tenants().limits_of(options().payer.tenant).size);
}

Task<> LongLivedSandbox::give_size_to(Lease& lease) const {
  const Limits usual = limits_in(lease);
  const Limits own = options().size.applied_to(usual);
  if (own != usual) co_await lease.sandbox().resize(own);
}

void LongLivedSandbox::count_memory_limit(std::int64_t bytes) {
  if (bytes == lease_->memory_limit()) return;
  if (memory_grants_ != nullptr) return memory_grants_->set_limit(lease_->id(), bytes);
  lease_->set_memory_limit(bytes);
  lease_->charge_for(lease_->billed_bytes());
}

Task<> LongLivedSandbox::resize(OwnSize change) {
  const std::shared_ptr<void> turn = co_await await_turn_to_change();
  const std::shared_ptr<Lease> lease = live_lease();
  const OwnSize& present = options().size;
  const OwnSize asked = within_bounds(change, spec().limits);
  const OwnSize size{change.cpu ? asked.cpu : present.cpu,
                     change.memory_bytes ? asked.memory_bytes : present.memory_bytes,
                     change.disk_bytes ? asked.disk_bytes : present.disk_bytes};
  const Limits before = limits();
  const Limits next = size.applied_to(spec().limits);
  if (next == before) co_return;
  count_memory_limit(std::max(before.memory_bytes, next.memory_bytes));
  const AtExit count_outcome([&] {
    if (lease_ == lease) count_memory_limit(limits().memory_bytes);
  });
  co_await lease->sandbox().resize(next);
  record_.options.size = size;
  log(fmt::format("resized to {} cpu, {} MiB of memory and {} MiB of disk", next.cpu, next.memory_bytes / kMiB,
                  next.disk_bytes / kMiB));
  write_record();
}

Task<> LongLivedSandbox::measure() {
  const std::shared_ptr<Lease> lease = lease_;
  const auto is_due = [this] {
    return history_.samples().empty() ||
           with_.clock.wall_time() - history_.samples().back().at >= std::chrono::seconds(1);
  };
  if (!lease || is_checkpointed() || is_changing_ || !is_due()) co_return;
  const SandboxUsage usage = co_await lease->sandbox().usage();
  if (is_due()) history_.add(with_.clock.wall_time(), usage);
}

void LongLivedSandbox::set_network(SandboxNetwork network) {
  if (ending_ || has_departed_) std::ignore = live_lease();
  check_network(network, spec());
  record_.options.network = std::move(network);
  if (lease_) apply_network(options().network, lease_->sandbox());
  write_record();
}

void LongLivedSandbox::set_public_ports(bool are_public) {
  if (ending_ || has_departed_) std::ignore = live_lease();
  if (std::exchange(record_.options.has_public_ports, are_public) && !are_public) ports_.close_all();
  write_record();
}

}  // namespace sandfleet
