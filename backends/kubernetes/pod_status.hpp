#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "core/time.hpp"

namespace sandfleet {

// What the daemon needs to know of a pod.
struct PodStatus {
  bool is_placed = false;     // Whether the pod has been given a node.
  std::string unschedulable;  // Why no node has room.
  std::string address;
  std::string fault;              // Why the pod cannot start, or has ended. Empty while it is healthy.
  std::optional<WallTime> ended;  // When the sandbox's container ended, to the second.
  bool ran_out_of_memory = false;
};

// Throws if a field has the wrong type.
[[nodiscard]] PodStatus read_pod_status(const nlohmann::json& pod);

}  // namespace sandfleet
