#pragma once

#include <map>

#include "cost_model/host_price.hpp"
#include "scheduler/meter.hpp"
#include "scheduler/settings.hpp"
#include "scheduler/sites/site.hpp"

namespace sandfleet {

// The operator's own machine, where a sandbox pays for its share of the memory.
class HostSite final : public Site {
 public:
  HostSite(Meter& meter, const HostSettings& host, std::map<std::string, Backend*> backends)
      : meter_(meter),
        capacity_(host.capacity),
        price_{host.usd_per_hour, host.capacity.total.bytes},
        backends_(std::move(backends)) {}

  [[nodiscard]] bool offers(std::string_view backend) const override { return is_on_host(backend); }
  [[nodiscard]] bool can_pause() const override { return true; }
  [[nodiscard]] Load capacity() const override { return capacity_.total; }
  [[nodiscard]] bool reserves_whole_limits() const override { return capacity_.reserves_whole_limits; }
  [[nodiscard]] double cores() const override { return capacity_.cores; }

  [[nodiscard]] Footprint footprint(const Template& spec, std::optional<std::int64_t> measured_bytes) const override {
    constexpr std::int64_t kUntilMeasured = 8 * kMiB;  // About a Node's.
    // A template too large for the host must still get as far as its start, which says so.
    const std::int64_t limit_bytes = std::min(capacity_.total.bytes, spec.limits.memory_bytes);
    const std::int64_t billed_bytes =
        std::min(capacity_.total.bytes, capacity_.billed_bytes(spec.limits.memory_bytes, measured_bytes.value_or(0)));
    const std::int64_t lease_bytes = std::max(billed_bytes, capacity_.reserves_whole_limits ? limit_bytes : 0);
    const std::int64_t warm_bytes = measured_bytes.value_or(std::min(kUntilMeasured, billed_bytes));
    return {warm_bytes, lease_bytes, price_.usd_per_second(warm_bytes), billed_bytes};
  }

  [[nodiscard]] double usd_per_second(SandboxId /*id*/, std::int64_t bytes) const override {
    return price_.usd_per_second(bytes);
  }

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    return spec.fault.empty() ? of(spec).find_obstacle(spec) : spec.fault;
  }

  [[nodiscard]] BaseMaker* base_maker(const Template& spec) const override {
    return dynamic_cast<BaseMaker*>(&of(spec));
  }

  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    return spec.fault.empty() ? of(spec).provision(spec, std::move(stop)) : unavailable(spec.fault);
  }

  std::optional<SandboxId> open(const Template& spec, std::int64_t bytes) override {
    return meter_.open(spec, price_.usd_per_second(bytes));
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    return of(spec).start(id, spec, std::move(stop));
  }

  Task<> close(SandboxId id, const char* reason) override {
    meter_.close(id, reason);
    co_return;
  }

  void retire(const Template& spec) override { of(spec).retire(spec); }

  Task<> unprovision() override {
    for (const auto& entry : backends_) co_await entry.second->unprovision();
  }

 private:
  static Task<OrStartFailure<void>> unavailable(std::string cause) {
    co_return tl::make_unexpected(StartFailure{std::move(cause), true});
  }

  [[nodiscard]] Backend& of(const Template& spec) const { return *backends_.at(spec.backend); }

  Meter& meter_;
  HostCapacity capacity_;
  HostPrice price_;
  std::map<std::string, Backend*> backends_;
};

}  // namespace sandfleet
