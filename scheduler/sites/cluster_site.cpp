#include "scheduler/sites/cluster_site.hpp"

namespace sandfleet {

ClusterSite::ClusterSite(Clock& clock, Meter& meter, std::unique_ptr<Cluster> cluster, const ClusterSettings& settings,
                         Duration longest_life)
    : Site({.billing = Billing::node_share, .capacity_setting = "backends.kubernetes.max_pods"}),
      clock_(clock),
      meter_(meter),
      cluster_(std::move(cluster)),
      settings_(settings),
      longest_life_(longest_life) {
  cluster_->on_placed([this](SandboxId id) { meter_.enter(id, SandboxState::starting, pods_.at(id).usd_per_second); });
}

// The daemon limits only the number of pods. Whether their memory fits is for the cluster to say.
Load ClusterSite::capacity() const { return {settings_.most_pods, settings_.most_pods * (1024 * kGiB)}; }

Footprint ClusterSite::footprint(const Template& spec, std::optional<std::int64_t> /*measured_bytes*/) const {
  const Limits& size = spec.limits;
  return {size.memory_bytes, size.memory_bytes, settings_.node.usd_per_second(size.cpu, size.memory_bytes)};
}

std::optional<SandboxId> ClusterSite::open(const Template& spec, std::int64_t /*bytes*/) {
  const SandboxId id = meter_.open(spec, /*usd_per_second=*/0);
  pods_[id] = {footprint(spec, std::nullopt).warm_usd_per_second, clock_.now()};
  return id;
}

// The pod keeps the price that it was given, even if the nodes' price in the config has changed.
std::unique_ptr<Sandbox> ClusterSite::adopt(SandboxId id, const Template& spec, const std::string& handle,
                                            bool is_frozen) {
  std::unique_ptr<Sandbox> sandbox = cluster_->adopt(id, spec, handle, is_frozen);
  if (sandbox) pods_[id] = {meter_.usd_per_second(id), clock_.now()};
  return sandbox;
}

Task<> ClusterSite::close(SandboxId id, const char* reason) {
  meter_.settle(id, reason, cluster_->take_unseen_end(id));
  pods_.erase(id);
  co_return;
}

}  // namespace sandfleet
