#pragma once

#include <cstdint>

#include "core/bytes.hpp"

namespace sandfleet {

// A host's price, spread over the memory that it offers to sandboxes.
struct HostPrice {
  double usd_per_hour = 0;
  std::int64_t capacity_bytes = 1;

  // The rate of a sandbox that counts for `bytes` of the capacity.
  [[nodiscard]] double usd_per_second(std::int64_t bytes) const;
};

// A node of a cluster. The defaults are those of an AWS m6i.4xlarge on demand.
struct NodePrice {
  double usd_per_hour = 0.768;
  double vcpus = 16;
  std::int64_t memory_bytes = 64 * kGiB;

  // The share of a node that a pod pays for: the larger of its shares of CPU and memory. A pod that fills a node's CPUs
  // leaves the node's memory of no use to others.
  [[nodiscard]] double share(double pod_vcpus, std::int64_t pod_bytes) const;
  [[nodiscard]] double usd_per_second(double pod_vcpus, std::int64_t pod_bytes) const {
    return usd_per_hour / 3600 * share(pod_vcpus, pod_bytes);
  }
};

// The host's price if the config states none, in proportion to the machine's memory.
[[nodiscard]] double assumed_host_usd_per_hour(std::int64_t machine_bytes);

}  // namespace sandfleet
