#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace sandfleet {

// What the daemon needs to know of a pod.
struct PodStatus {
  bool is_placed = false;
  std::string unschedulable;  // Why no node has room.
  std::string address;
  std::string fault;  // Why it will not serve, or serves no longer.
  bool ran_out_of_memory = false;
};

// Throws if a field has the wrong type.
[[nodiscard]] PodStatus read_pod_status(const nlohmann::json& pod);

}  // namespace sandfleet
