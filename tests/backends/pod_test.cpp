#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "backends/kubernetes/pod_spec.hpp"
#include "backends/kubernetes/pod_status.hpp"

namespace sandfleet::test {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;
using testing::Not;

PodStatus status_of(std::string_view pod) { return read_pod_status(Json::parse(pod)); }

TEST(PodSpec, HasNoPrivilegeNoTokenAndNotTheSecret) {
  Template spec{.name = "python", .env = {{"TEXT", "$(HOME)"}}};
  use_runtime(spec, Runtime::python);
  const Json pod = pod_spec(spec, {}, {"name", 1234, "the secret", "answer"}).at("spec");
  EXPECT_EQ(pod.at("automountServiceAccountToken"), false);
  EXPECT_EQ(pod.at("activeDeadlineSeconds"), 172'800);
  for (const Json& container : {pod.at("initContainers").at(0), pod.at("containers").at(0)}) {
    EXPECT_EQ(container.at("securityContext"), Json::parse(R"({
      "runAsUser": 1234, "runAsGroup": 1234, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
      "capabilities": {"drop": ["ALL"]}})"));
    EXPECT_EQ(container.at("resources").at("limits"), Json::parse(R"({"cpu": "500m", "memory": "268435456"})"));
  }
  EXPECT_THAT(pod.dump(), Not(HasSubstr("the secret")));
  EXPECT_THAT(pod.dump(), HasSubstr("\"$$(HOME)\""));
}

TEST(PodStatus, WaitingForANodeIsNoFault) {
  const PodStatus status = status_of(R"({"status": {"conditions": [{"reason": "Unschedulable", "message": "full"}]}})");
  EXPECT_EQ(status.unschedulable, "Unschedulable: full");
  EXPECT_EQ(status.fault, "");
  EXPECT_FALSE(status.is_placed);
}

TEST(PodStatus, InitContainerThatHasFinishedIsNoFault) {
  const PodStatus status = status_of(R"({"spec": {"nodeName": "a"}, "status": {"podIP": "192.0.2.1",
    "initContainerStatuses": [{"state": {"terminated": {"exitCode": 0}}}]}})");
  EXPECT_EQ(status.address, "192.0.2.1");
  EXPECT_EQ(status.fault, "");
  EXPECT_TRUE(status.is_placed);
}

TEST(PodStatus, DoesNotTakeTheDiscoveryOfADeadContainerForItsEnd) {
  const auto end_with = [](int exit_code) {
    const Json ended{{"exitCode", exit_code}, {"finishedAt", "2026-01-02T03:04:05Z"}};
    const Json container{{"state", {{"terminated", ended}}}};
    return read_pod_status({{"status", {{"containerStatuses", Json::array({container})}}}}).ended;
  };
  EXPECT_TRUE(end_with(137));
  EXPECT_FALSE(end_with(255));
}

TEST(PodStatus, NamesEachWayToEnd) {
  EXPECT_EQ(status_of(R"({"status": {"phase": "Failed", "reason": "Evicted"}})").fault, "the pod failed: Evicted");
  EXPECT_EQ(status_of(R"({"metadata": {"deletionTimestamp": "now"}})").fault, "the pod was deleted");
  const PodStatus killed =
      status_of(R"({"status": {"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled"}}}]}})");
  EXPECT_THAT(killed.fault, HasSubstr("OOMKilled"));
  EXPECT_TRUE(killed.ran_out_of_memory);
}

}  // namespace
}  // namespace sandfleet::test
