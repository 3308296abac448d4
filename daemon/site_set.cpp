#include "daemon/site_set.hpp"

#include <spdlog/spdlog.h>

#include "backends/cloud/providers.hpp"
#include "backends/docker/docker_backend.hpp"
#include "backends/kubernetes/kubernetes_backend.hpp"
#include "scheduler/sites/cloud/cloud_site.hpp"
#include "scheduler/sites/cluster_site.hpp"
#include "scheduler/sites/host_site.hpp"

namespace sandfleet {

SiteSet::SiteSet(const Config& config, const Wiring& wiring, const OpeningBalance& balance)
    : isolation_(config.isolation),
      budget_(config.costs.calendar, config.budget, wiring.clock.wall_time(), balance.usd_today,
              balance.usd_this_month) {
  const auto& [executor, clock, meter, local, host, installation] = wiring;
  DockerSettings docker = config.docker;
  docker.installation = installation;
  docker.user = config.worker.sandbox_uid.value_or(kUsualSandboxUid);
  docker.has_leftovers = balance.backends_in_use.contains("docker");
  docker_ = make_docker_backend(executor, clock, std::move(docker));
  std::map<std::string, Backend*> own{{"local", &local}, {"docker", docker_.get()}};
  sites_.push_back(std::make_unique<HostSite>(meter, host, std::move(own)));

  KubernetesSettings kubernetes = config.kubernetes;
  kubernetes.installation = installation;
  sites_.push_back(std::make_unique<ClusterSite>(clock, meter, make_kubernetes_backend(executor, clock, kubernetes),
                                                 config.cluster, kubernetes.longest_life));

  for (auto [settings, account] : config.clouds) {
    settings.installation = installation;
    sites_.push_back(std::make_unique<CloudSite>(
        executor, clock, meter, budget_, make_provider(executor, clock, settings), account, balance.left_running));
  }

  for (const LeftRunning& left : balance.left_running) {
    if (std::ranges::any_of(sites_, [&](const auto& site) { return site->has_backend(left.backend); })) continue;
    spdlog::warn("charging {} up to its expiry, as {} is no longer in the config", left.cloud_sandbox.provider_id,
                 left.backend);
    CloudBook book(clock, meter, budget_, {.name = left.backend});
    book.close(book.resume(left).row.id, "daemon_killed", Instant::max());
  }
}

Sites SiteSet::all() const {
  Sites all;
  for (const auto& site : sites_) all.push_back(site.get());
  return all;
}

void SiteSet::check_isolation(const Template& spec) const {
  for (const std::string& backend : spec.backends) {
    if (isolation_.at(backend) >= spec.isolation) continue;
    throw std::runtime_error(
        fmt::format("template {} needs a change to backends.{}, which takes a restart", spec.name, backend));
  }
}

}  // namespace sandfleet
