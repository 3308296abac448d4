#include "cost_model/host_price.hpp"

#include <algorithm>

namespace sandfleet {

double HostPrice::usd_per_second(std::int64_t bytes) const {
  return usd_per_hour / 3600 * static_cast<double>(bytes) / static_cast<double>(capacity_bytes);
}

double NodePrice::share(double pod_vcpus, std::int64_t pod_bytes) const {
  return std::max(pod_vcpus / vcpus, static_cast<double>(pod_bytes) / static_cast<double>(memory_bytes));
}

double assumed_host_usd_per_hour(std::int64_t machine_bytes) {
  constexpr double kUsdPerGibHour = 0.768 / 64;  // An AWS m6i.4xlarge on demand.
  return kUsdPerGibHour * static_cast<double>(machine_bytes) / kGiB;
}

}  // namespace sandfleet
