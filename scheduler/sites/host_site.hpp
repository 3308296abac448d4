#pragma once

#include <map>

#include "cost_model/host_price.hpp"
#include "scheduler/metering/meter.hpp"
#include "scheduler/settings.hpp"
#include "scheduler/sites/site.hpp"

namespace sandfleet {

// The daemon's own machine. Its backends share the machine's memory and cores, and a sandbox pays for its share of the
// memory.
class HostSite final : public Site {
 public:
  // `backends` is by name. They must outlive the site.
  HostSite(Meter& meter, const HostSettings& host, std::map<std::string, Backend*> backends);

  [[nodiscard]] bool has_backend(std::string_view name) const override { return backends_.contains(std::string(name)); }
  [[nodiscard]] Load capacity() const override;
  [[nodiscard]] Footprint footprint(const Template& spec, std::optional<std::int64_t> measured_bytes) const override;
  [[nodiscard]] double usd_per_second(SandboxId /*id*/, std::int64_t bytes) const override {
    return price_.usd_per_second(bytes);
  }
  std::optional<SandboxId> open(const Template& spec, std::int64_t bytes) override;
  Task<> close(SandboxId id, const char* reason) override;
  [[nodiscard]] BaseMaker* base_maker(const Template& spec) const override;

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override;
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override;
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override;
  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle,
                                 bool is_frozen) override {
    return backend_of(spec).adopt(id, spec, handle, is_frozen);
  }
  void close_unadopted(SandboxId id) override;
  [[nodiscard]] bool has_brake(const Template& spec) const override { return backend_of(spec).has_brake(spec); }
  SavedFiles* saved_files(const Template& spec) override { return backend_of(spec).saved_files(spec); }
  void retire(const Template& spec) override { backend_of(spec).retire(spec); }
  Task<> unprovision() override;

 private:
  [[nodiscard]] Backend& backend_of(const Template& spec) const { return *backends_.at(spec.backend); }

  Meter& meter_;
  HostCapacity capacity_;
  HostPrice price_;
  std::map<std::string, Backend*> backends_;
};

}  // namespace sandfleet
