#pragma once

#include <map>
#include <set>

#include "async/condition.hpp"
#include "backends/kubernetes/api_server.hpp"
#include "backends/kubernetes/pod_status.hpp"

namespace sandfleet {

// Follows the pods that have this installation's label, by list and watch, and deletes those that nobody expects.
class PodWatch {
 public:
  struct Expected {
    PodStatus status;
    bool is_created = false;  // Its holder sets this. From then on, a list without it means that it is gone.
    bool is_gone = false;
    std::function<void()> changed;
  };

  PodWatch(Executor executor, Clock& clock, ApiServer& api, const std::string& installation);

  // Begins to follow them, the first time. Gives the cause unless some list has succeeded.
  [[nodiscard]] Task<std::optional<std::string>> await_first_list(std::stop_token stop);

  // From before its creation until after its removal.
  void expect(const std::string& name, Expected& pod) { expected_[name] = &pod; }
  void forget(const std::string& name, bool may_remain);

  // Must complete before it is dropped.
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
  std::string version_;  // To watch from. Empty when a list is due.
  bool has_listed_ = false;
  std::optional<std::string> failure_;
  bool is_following_ = false;
  bool is_deleting_ = false;
  std::stop_source closing_;
  Condition changed_;
};

}  // namespace sandfleet
