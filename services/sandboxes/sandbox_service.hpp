#pragma once

#include <unordered_map>

#include "core/caller.hpp"
#include "services/sandboxes/ended_sandboxes.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/memory_grants.hpp"

namespace sandfleet {

struct SiteShare;

struct SandboxQuery {
  std::map<std::string, std::string> labels;
  std::optional<bool> is_paused;
  std::optional<std::string> template_name;
  WallTime started_from;
  bool is_oldest_first = false;
  std::optional<std::int64_t> after;  // The last page's `next`.
  std::size_t limit = 100;
};

struct SandboxPage {
  std::vector<std::shared_ptr<LongLivedSandbox>> leases;
  std::optional<std::int64_t> next;
};

// All the long-lived sandboxes. Its calls throw Refused.
class SandboxService {
 public:
  // `owner` is the daemon's name, which their ids have in them.
  SandboxService(Executor executor, Clock& clock, Scheduler& scheduler, Meter& meter, std::string owner,
                 LeaseSettings settings)
      : executor_(std::move(executor)),
        clock_(clock),
        scheduler_(scheduler),
        meter_(meter),
        owner_(std::move(owner)),
        settings_(std::move(settings)),
        grants_(executor_, clock, scheduler, settings_.most_of_host),
        budget_check_(clock.make_alarm([this] { end_those_over_budget(); })) {}

  // For those made from now on.
  void reload(LeaseSettings settings) {
    settings_ = std::move(settings);
    grants_.set_share_of_host(settings_.most_of_host);
  }

  // It is returned only once it is in the ledger.
  [[nodiscard]] Task<std::shared_ptr<LongLivedSandbox>> create(SandboxOptions terms, std::stop_token cancel);

  // Another tenant's is as good as absent.
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> find(const std::string& id, const Caller& caller) const;
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> find_by_key(const std::string& tenant,
                                                              const std::string& idempotency_key) const;

  // How the tenant's last sandbox with that idempotency key ended, if that is remembered.
  [[nodiscard]] std::optional<Ending> ending_by_key(const std::string& tenant,
                                                    const std::string& idempotency_key) const;

  // For a request that has the sandbox's own token in place of a key. Why a sandbox ended is told only
  // if `is_owner` accepts its secret.
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> find_any(
      const std::string& id, const std::function<bool(const std::string&)>& is_owner) const;
  [[nodiscard]] SandboxPage list(const SandboxQuery& query, const Caller& caller) const;
  [[nodiscard]] std::size_t count() const { return by_id_.size(); }

  [[nodiscard]] Duration usual_time_to_live() const {
    return std::min(SandboxOptions().time_to_live, settings_.longest_life);
  }
  void check_time_to_live(Duration time) const;

  // No more are made. Those that there are serve on.
  void drain() { is_draining_ = true; }
  void end_each_when_unused();
  void end_all();

 private:
  Task<std::shared_ptr<LongLivedSandbox>> create_anew(SandboxOptions terms, std::stop_token cancel);
  [[nodiscard]] std::string resolve(const std::string& template_name) const;
  [[nodiscard]] std::vector<SiteShare> reserve(LeaseRequest& request, bool must_pause);
  [[nodiscard]] std::vector<SiteShare> shares_that_can_pause(LeaseRequest& request) const;
  [[noreturn]] void refuse_as_absent(const std::string& id, const EndedSandbox* ended) const;
  void remember_end(const LongLivedSandbox& lease);
  void end_those_over_budget();
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> keep(Lease lease, SandboxOptions terms, Load load);

  Executor executor_;
  Clock& clock_;
  Scheduler& scheduler_;
  Meter& meter_;
  std::string owner_;
  LeaseSettings settings_;
  MemoryGrants grants_;
  std::unique_ptr<Alarm> budget_check_;
  std::map<std::size_t, Load> reserved_;  // By site.
  std::int64_t made_ = 0;
  std::map<std::int64_t, std::shared_ptr<LongLivedSandbox>> by_number_;
  std::unordered_map<std::string, std::int64_t> by_id_;
  std::set<std::pair<std::string, std::string>> being_created_;  // Tenants and their keys.
  Condition created_;
  EndedSandboxes ended_;
  WallTime serving_since_ = clock_.wall_time();
  bool is_draining_ = false;
};

}  // namespace sandfleet
