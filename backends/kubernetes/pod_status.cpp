#include "backends/kubernetes/pod_status.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/calendar.hpp"
#include "core/unseen_end.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// Reasons for waiting that count as a failed start. The kubelet would keep retrying, with pauses of minutes.
constexpr auto kFatalWaitReasons =
    std::to_array<std::string_view>({"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
                                     "CreateContainerConfigError", "CreateContainerError", "RunContainerError"});

std::string describe(const Json& state) {
  const std::string message = state.value("message", "").substr(0, 1000);
  return state.value("reason", "Failed") + (message.empty() ? "" : ": " + message);
}

void read_container(const Json& container, bool is_sandbox, PodStatus& status) {
  const Json waiting = container.value("/state/waiting"_json_pointer, Json::object());
  const Json ended = container.value("/state/terminated"_json_pointer, Json::object());
  const bool is_stuck = std::ranges::count(kFatalWaitReasons, waiting.value("reason", "")) > 0;
  const bool has_failed = !ended.empty() && (is_sandbox || ended.value("exitCode", 0) != 0);
  status.ran_out_of_memory = status.ran_out_of_memory || ended.value("reason", "") == "OOMKilled";
  const bool is_end_known = is_sandbox && ended.value("exitCode", 0) != kExitUnseenByEngine;
  if (const Json finished = ended.value("finishedAt", Json()); is_end_known && finished.is_string()) {
    if (const auto time = Calendar().parse(finished.get<std::string>())) status.ended = time->start;
  }
  if (status.fault.empty() && (is_stuck || has_failed)) {
    status.fault =
        fmt::format("the pod's container {}: {}", container.value("name", ""), describe(is_stuck ? waiting : ended));
  }
}

}  // namespace

PodStatus read_pod_status(const Json& pod) {
  const Json given = pod.value("status", Json::object());
  PodStatus status{.is_placed = !pod.value("/spec/nodeName"_json_pointer, "").empty(),
                   .address = given.value("podIP", "")};
  for (const Json& condition : given.value("conditions", Json::array())) {
    if (condition.value("reason", "") == "Unschedulable" && !status.is_placed)
      status.unschedulable = describe(condition);
  }
  for (const Json& container : given.value("initContainerStatuses", Json::array()))
    read_container(container, /*is_sandbox=*/false, status);
  for (const Json& container : given.value("containerStatuses", Json::array()))
    read_container(container, /*is_sandbox=*/true, status);
  if (given.value("phase", "") == "Failed" && (status.fault.empty() || given.contains("reason")))
    status.fault = "the pod failed: " + describe(given);
  if (status.fault.empty() && pod.contains("/metadata/deletionTimestamp"_json_pointer))
    status.fault = "the pod was deleted";
  return status;
}

}  // namespace sandfleet
