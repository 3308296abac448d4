#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "core/bytes.hpp"
#include "core/own_size.hpp"
#include "core/time.hpp"
#include "cost_model/budget.hpp"
#include "cost_model/host_price.hpp"
#include "cost_model/placer.hpp"
#include "pool/capacity.hpp"

namespace sandfleet {

struct HostSettings {
  HostCapacity capacity;
  double usd_per_hour = 0;
};

struct ClusterSettings {
  NodePrice node;
  int most_pods = 256;
};

struct QueueLimits {
  int length = 1024;
  std::int64_t bytes = 256 * kMiB;
  Duration wait = std::chrono::seconds(30);
};

// A limit that is not set does not apply.
struct TenantLimits {
  std::optional<int> concurrency;
  std::optional<double> requests_per_second;
  double burst = 1;
  BudgetCaps budget;
  std::optional<std::vector<std::string>> templates;
  std::optional<std::vector<std::string>> tools;
  OwnSize size;  // The most for each of its long-lived sandboxes.
  int snapshots = 10'000;
  std::int64_t snapshot_bytes = 100 * kGiB;
  int volumes = 100;
  std::int64_t volume_bytes = 500 * kGiB;  // The sum of their sizes, used or not.
};

struct TenantSettings {
  std::map<std::string, TenantLimits> named;
  TenantLimits others;  // For every tenant that is not named, except the operator.
};

struct SchedulerSettings {
  QueueLimits queue;
  std::optional<double> idle_usd_per_second;  // The budget for ready sandboxes, in all pools together.
  PlacementSettings placement;
  TenantSettings tenants;
  double long_lived_share = 0.75;  // How much of each of the operator's own sites long-lived sandboxes may take.
};

struct CloudSiteSettings {
  CloudPrice price;  // Its first plan is the one that the account has.
  Duration renew_every = std::chrono::seconds(30);
  Duration sweep_every = std::chrono::seconds(60);
};

}  // namespace sandfleet
