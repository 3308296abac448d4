#pragma once

#include "scheduler/settings.hpp"
#include "scheduler/sites/cloud/reaper.hpp"
#include "scheduler/sites/cloud/start_pace.hpp"
#include "scheduler/sites/site.hpp"

namespace sandfleet {

// The account with one cloud provider. It creates sandboxes within the plan's limits and the budget. Each gets a short
// life that is renewed while the sandbox is wanted, so a daemon that dies soon stops costing money. The rules on money
// are written here once, and a Provider only translates the calls.
class CloudSite final : public Site, private StartLimits, private SandboxExpiry, private RemoteLink {
 public:
  CloudSite(Executor executor, Clock& clock, Meter& meter, Budget& budget, std::unique_ptr<Provider> provider,
            const CloudSiteSettings& settings, const std::vector<LeftRunning>& left_running);

  [[nodiscard]] bool has_backend(std::string_view name) const override { return name == book_.price().name; }
  [[nodiscard]] Load capacity() const override;
  [[nodiscard]] Footprint footprint(const Template& spec, std::optional<std::int64_t> measured_bytes) const override;
  [[nodiscard]] double usd_per_second(SandboxId id, std::int64_t /*bytes*/) const override {
    return book_.at(id).usd_per_second;
  }

  [[nodiscard]] StartLimits* start_limits() override { return this; }
  [[nodiscard]] const SandboxExpiry* expiry() const override { return this; }
  [[nodiscard]] const RemoteLink* remote_link() const override { return this; }

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override;
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override;
  std::optional<SandboxId> open(const Template& spec, std::int64_t bytes) override;
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override;
  Task<> close(SandboxId id, const char* reason) override { return reaper_.end(id, reason); }

  void note_kept(SandboxId id, Duration longest_gap) override;
  void let_go(SandboxId id) override;
  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle,
                                 bool is_frozen) override;
  void close_unadopted(SandboxId id) override;

  void retire(const Template& spec) override { sizes_.erase(spec.name); }
  void begin_shutdown() override { reaper_.begin_shutdown(); }
  Task<> unprovision() override;

 private:
  [[nodiscard]] bool is_reachable() const override { return reaper_.is_reachable(); }
  [[nodiscard]] Duration round_trip() const override { return provider_->round_trip(); }

  [[nodiscard]] int starts_allowed() const override { return pace_.allowed(clock_.now()); }
  [[nodiscard]] Instant next_start_at() const override { return pace_.next_at(); }
  void note_start() override { pace_.note_start(clock_.now()); }
  [[nodiscard]] std::optional<Refusal> budget_refusal(const Template& spec) const override;

  [[nodiscard]] bool will_outlast_run(SandboxId id) const override;
  [[nodiscard]] Instant latest_end(SandboxId id) const override;
  [[nodiscard]] bool is_out_of_budget(SandboxId id) const override { return book_.at(id).is_out_of_budget; }

  [[nodiscard]] const CloudPlan& plan() const { return book_.price().plans.front(); }
  [[nodiscard]] Instance size_of(const Template& spec) const;
  [[nodiscard]] double share_of_plan(const Instance& size) const;
  [[nodiscard]] Duration life_needed_for(const Template& spec) const;
  [[nodiscard]] Duration life_for(Duration life_needed, Duration age) const;
  [[nodiscard]] Duration first_reservation_for(const Template& spec) const;
  [[nodiscard]] bool is_due(const CloudSandbox& sandbox) const;
  [[nodiscard]] bool has_life_to_give_back(const CloudSandbox& sandbox) const;

  Task<Instance> create(CloudSandbox& sandbox, const Template& spec);
  Task<> complete(Instance& instance, std::stop_token stop);
  void note_expiry(CloudSandbox& sandbox, const Instance& instance);
  void note_size(const Template& spec, const Instance& instance);
  [[nodiscard]] std::optional<Duration> reserve_renewal(CloudSandbox& sandbox);
  void renew_those_due();
  Task<> renew(SandboxId id);

  Executor executor_;
  Clock& clock_;
  Meter& meter_;
  std::unique_ptr<Provider> provider_;
  CloudBook book_;
  Reaper reaper_;
  StartPace pace_;
  Duration renew_every_;
  Duration longest_life_;
  std::map<std::string, Instance> sizes_;  // The size of each template's sandboxes, as the provider reported it.
  std::unique_ptr<Alarm> renewals_due_;
  bool is_over_cap_ = false;  // As of the last look for renewals that are due.
  int renewals_ = 0;          // How many are under way.
  Condition renewed_;
};

}  // namespace sandfleet
