#include "scheduler/sites/host_site.hpp"

namespace sandfleet {
namespace {

Task<OrStartFailure<void>> fail_as_unavailable(std::string cause) {
  co_return tl::make_unexpected(StartFailure{std::move(cause), /*is_unavailable=*/true});
}

}  // namespace

HostSite::HostSite(Meter& meter, const HostSettings& host, std::map<std::string, Backend*> backends)
    : Site({.billing = Billing::host_share,
            .capacity_setting = "host.overcommit",
            .can_pause = true,
            .reserves_whole_limits = host.capacity.reserves_whole_limits,
            .cores = host.capacity.cores,
            .stops_at_once = true}),
      meter_(meter),
      capacity_(host.capacity),
      price_{host.usd_per_hour, host.capacity.total.bytes},
      backends_(std::move(backends)) {}

Load HostSite::capacity() const {
  Load left = capacity_.total;
  for (const auto& [name, backend] : backends_) left.bytes -= backend->inherited_bytes();
  return left;
}

Footprint HostSite::footprint(const Template& spec, std::optional<std::int64_t> measured_bytes) const {
  constexpr std::int64_t kUntilMeasured = 8 * kMiB;  // About what an idle Node sandbox takes.
  // A template too large for the host is cut to the host's size, so that it gets as far as its start, which says so.
  const std::int64_t limit_bytes = std::min(capacity_.total.bytes, spec.limits.memory_bytes);
  const std::int64_t billed_bytes =
      std::min(capacity_.total.bytes, capacity_.billed_bytes(spec.limits.memory_bytes, measured_bytes.value_or(0)));
  const std::int64_t lease_bytes = std::max(billed_bytes, capacity_.reserves_whole_limits ? limit_bytes : 0);
  const std::int64_t warm_bytes = measured_bytes.value_or(
      std::max(std::min(spec.restored_bytes, limit_bytes), std::min(kUntilMeasured, billed_bytes)));
  const bool is_only_counted = capacity_.reserves_whole_limits && has_brake(spec);
  // Such a sandbox is long-lived, and runs nothing before its first call, for which MemoryGrants makes room.
  const bool begins_small = is_only_counted && spec.has_only_saved_files();
  return {.warm_bytes = warm_bytes,
          .lease_bytes = begins_small ? warm_bytes : std::max(lease_bytes, warm_bytes),
          .warm_usd_per_second = price_.usd_per_second(warm_bytes),
          .billed_bytes = billed_bytes,
          .slot_bytes = is_only_counted ? 0 : billed_bytes};
}

std::optional<SandboxId> HostSite::open(const Template& spec, std::int64_t bytes) {
  return meter_.open(spec, price_.usd_per_second(bytes));
}

Task<> HostSite::close(SandboxId id, const char* reason) {
  std::optional<WallTime> unseen_end;
  for (const auto& [name, backend] : backends_) {
    if (!unseen_end) unseen_end = backend->take_unseen_end(id);
  }
  co_return meter_.settle(id, reason, unseen_end);
}

void HostSite::close_unadopted(SandboxId id) { meter_.settle(id, "lost", kNoAnswer); }

BaseMaker* HostSite::base_maker(const Template& spec) const {
  return spec.has_passing_pool() ? nullptr : dynamic_cast<BaseMaker*>(&backend_of(spec));
}

std::optional<std::string> HostSite::find_obstacle(const Template& spec) const {
  return spec.fault.empty() ? backend_of(spec).find_obstacle(spec) : spec.fault;
}

Task<OrStartFailure<void>> HostSite::provision(const Template& spec, std::stop_token stop) {
  return spec.fault.empty() ? backend_of(spec).provision(spec, std::move(stop)) : fail_as_unavailable(spec.fault);
}

Task<OrStartFailure<std::unique_ptr<Sandbox>>> HostSite::start(SandboxId id, const Template& spec,
                                                               std::stop_token stop) {
  return backend_of(spec).start(id, spec, std::move(stop));
}

Task<> HostSite::unprovision() {
  for (const auto& entry : backends_) co_await entry.second->unprovision();
}

}  // namespace sandfleet
