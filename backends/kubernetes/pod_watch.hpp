#pragma once

#include <map>
#include <set>

#include "async/condition.hpp"
#include "backends/kubernetes/api_server.hpp"
#include "backends/kubernetes/pod_status.hpp"

namespace sandfleet {

// Follows the pods that have this installation's label, by Kubernetes's list and watch. It keeps the status of each
// expected pod up to date, and deletes every other pod as a stray, unless it is spared. ClusterState owns it, and the
// backend closes it at shutdown.
class PodWatch {
 public:
  // What is known of one pod. The pod's driver owns the record, and the watch updates it.
  struct Expected {
    PodStatus status;
    bool is_created = false;  // Set by the driver. From then on, a list that lacks the pod means that it is gone.
    bool is_gone = false;
    std::function<void()> changed;
  };

  PodWatch(Executor executor, Clock& clock, ApiServer& api, const std::string& installation);

  // Starts following the pods in the background, unless that has begun.
  void start();
  // Calls `start`. Returns nothing once a list has succeeded, and otherwise the failure.
  [[nodiscard]] Task<std::optional<std::string>> await_first_list(std::stop_token stop);

  // A pod must be expected from before its creation until after its removal. If a forgotten pod `may_remain`, it is
  // deleted as a stray.
  void expect(const std::string& name, Expected& pod) { expected_[name] = &pod; }
  void forget(const std::string& name, bool may_remain);
  // Forgets a pod that is left to the next daemon, and never deletes it.
  void spare(const std::string& name);

  // Must complete before the watch is destroyed.
  [[nodiscard]] Task<> close();

 private:
  Task<> follow();
  Task<> list();
  Task<> watch();
  void read_event(std::string_view line);
  void note(const nlohmann::json& pod, bool is_gone);
  Task<> delete_strays();

  Executor executor_;
  Clock& clock_;
  ApiServer& api_;
  std::string selector_;
  std::map<std::string, Expected*> expected_;
  std::set<std::string> strays_;
  std::set<std::string> spared_;
  std::string version_;  // The resourceVersion to watch from. Empty when a new list is needed.
  bool has_listed_ = false;
  std::optional<std::string> failure_;
  bool is_following_ = false;
  bool is_deleting_ = false;
  std::stop_source closing_;
  Condition changed_;
};

}  // namespace sandfleet
