#pragma once

#include <unordered_map>

#include "backends/cluster.hpp"
#include "scheduler/metering/meter.hpp"
#include "scheduler/settings.hpp"
#include "scheduler/sites/site.hpp"

namespace sandfleet {

// A Kubernetes cluster, with a pod for each sandbox. A pod takes its whole request of a node, whether it uses that or
// not, and pays for that share of the node from the moment that the cluster places it on one.
class ClusterSite final : public Site, private SandboxExpiry, private StartQueue {
 public:
  // The cluster ends a pod after `longest_life`.
  ClusterSite(Clock& clock, Meter& meter, std::unique_ptr<Cluster> cluster, const ClusterSettings& settings,
              Duration longest_life);

  [[nodiscard]] bool has_backend(std::string_view name) const override { return name == "kubernetes"; }
  [[nodiscard]] Load capacity() const override;
  [[nodiscard]] Footprint footprint(const Template& spec, std::optional<std::int64_t> measured_bytes) const override;
  [[nodiscard]] double usd_per_second(SandboxId id, std::int64_t /*bytes*/) const override {
    return pods_.at(id).usd_per_second;
  }
  std::optional<SandboxId> open(const Template& spec, std::int64_t bytes) override;
  Task<> close(SandboxId id, const char* reason) override;
  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle,
                                 bool is_frozen) override;
  void let_go(SandboxId id) override { pods_.erase(id); }
  void close_unadopted(SandboxId id) override { meter_.settle(id, "lost", kNoAnswer); }
  [[nodiscard]] const SandboxExpiry* expiry() const override { return this; }
  [[nodiscard]] const StartQueue* start_queue() const override { return this; }

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    return cluster_->find_obstacle(spec);
  }
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    return cluster_->provision(spec, std::move(stop));
  }
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    return cluster_->start(id, spec, std::move(stop));
  }
  void retire(const Template& spec) override { cluster_->retire(spec); }
  void begin_shutdown() override { cluster_->begin_shutdown(); }
  Task<> unprovision() override { return cluster_->unprovision(); }

 private:
  struct Pod {
    double usd_per_second = 0;
    Instant opened;  // For an adopted pod, the adoption. Its sandbox's record has had its latest end from the start.
  };

  // A ready pod is given up at half of its life, which leaves the other half to whoever leases it.
  [[nodiscard]] bool will_outlast_run(SandboxId id) const override {
    return clock_.now() < pods_.at(id).opened + (longest_life_ / 2);
  }
  [[nodiscard]] Instant latest_end(SandboxId id) const override { return pods_.at(id).opened + longest_life_; }
  [[nodiscard]] std::optional<std::string> shortage(const Template& spec) const override {
    return cluster_->shortage(spec);
  }

  Clock& clock_;
  Meter& meter_;
  std::unique_ptr<Cluster> cluster_;
  ClusterSettings settings_;
  Duration longest_life_;
  std::unordered_map<SandboxId, Pod> pods_;
};

}  // namespace sandfleet
