#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/outcome.hpp"
#include "scheduler/cpu_load.hpp"
#include "scheduler/wait_queue.hpp"

namespace sandfleet {

struct PoolStatus {
  std::string template_name;
  std::string backend;
  int ready = 0;
  int starting = 0;
  int busy = 0;
  int stopping = 0;
  int target = 0;
  std::int64_t failed_starts = 0;
  std::optional<StartFailure> failure;
  std::optional<std::string> shortage;

  // What the target comes from.
  TargetReason reason = TargetReason::warm_min;
  SizingGoal goal;
  double expected_runs_per_second = 0;
  std::int64_t hinted_runs = 0;
  std::optional<Duration> start_time;
  std::optional<double> hit_rate;
};

// What one lease counts for at a site.
struct SiteShare {
  std::size_t site = 0;
  Load load;
  Load capacity;
};

// What a daemon passes on to the next.
struct LearnedTraffic {
  std::map<std::string, std::map<std::string, Learned>> pools;  // By backend, then by template.
  PlacementHistory placement;
};

// Admits leases in their turn, and keeps the pools filled. It lives on one thread.
class Scheduler {
 public:
  Scheduler(const Executor& executor, Clock& clock, const Sites& sites, Meter& meter,
            const std::vector<Template>& templates, const SchedulerSettings& settings,
            const LearnedTraffic& experience = {});

  // From now on every lease is of these templates, also for runs that wait already. The host stays as it is.
  void reload(const std::vector<Template>& templates, const SchedulerSettings& settings);

  // Valid until the next reload.
  [[nodiscard]] OrRefusal<const Template*> find_template(std::string_view name) const;

  // Why it could run on none of its backends, if so. Throws if one of them was not set up at the start.
  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const;

  // One for each of the operator's own sites where it can run.
  [[nodiscard]] OrRefusal<std::vector<SiteShare>> own_shares(std::string_view template_name) const;

  [[nodiscard]] std::size_t site_count() const { return fleet_.site_count(); }
  [[nodiscard]] const Site& site(std::size_t index) const { return fleet_.site(index); }

  // Announces runs, and returns the pool's status with that. The operator's hints may be for any tenant's runs.
  [[nodiscard]] OrRefusal<PoolStatus> hint(std::string_view template_name, int runs, Duration within,
                                           const std::string& tenant = kOperator);

  [[nodiscard]] LearnedTraffic experience() const;

  [[nodiscard]] Task<OrRefusal<Lease>> acquire(LeaseRequest request, std::stop_token cancel);

  [[nodiscard]] std::vector<PoolStatus> pools() const;
  [[nodiscard]] Tenants& tenants() { return tenants_; }
  [[nodiscard]] std::size_t queued() const { return queue_.size(); }
  [[nodiscard]] PlacementStatus placement() const { return router_.status(offers_); }

  [[nodiscard]] Duration longest_wait() const { return queue_.limits().wait; }

  // For whoever grants memory to the host's long-lived sandboxes. `lacking` is called whenever a dispatch leaves a run
  // waiting for room on the host, and must not call back at once.
  [[nodiscard]] SiteMemory host_memory() const { return fleet_.memory_at(kHost); }
  void set_long_lived_memory(LongLivedMemory memory);
  void on_lack_of_room(std::function<void()> lacking) { on_lack_of_room_ = std::move(lacking); }

  // Why a load balancer should not send work here, if it should not.
  [[nodiscard]] std::optional<std::string> unready_reason() const;

  // From now on it is not ready, but it serves as before.
  void announce_drain() { is_drain_announced_ = true; }

  // Refuses new leases and serves those asked for already. Completes when no sandbox is left.
  [[nodiscard]] Task<> drain();

 private:
  friend Lease;

  static constexpr std::size_t kHost = 0;  // Its place among the sites.

  // What one dispatch needs of a waiter. Waiters lie far apart in memory, so it visits each only once.
  struct Routed {
    WaitQueue::Place place;
    std::size_t pool = 0;
    Source* source = nullptr;
    Instant deadline;  // Never, once it is served.
  };

  [[nodiscard]] OrRefusal<std::size_t> find_offer(std::string_view template_name) const;
  [[nodiscard]] PoolStatus status_of(std::size_t pool) const;
  [[nodiscard]] WallTime sizing_time(Instant now) const { return wall_time_at_boot_ + now.time_since_epoch(); }
  [[nodiscard]] bool is_closing(std::size_t pool) const { return is_draining_ || fleet_.pools()[pool].is_removed; }
  void offer(const Template& spec, const LearnedTraffic& experience);
  std::size_t keep_pool(Template spec, const LearnedTraffic& experience);
  [[nodiscard]] PoolView view_of(std::size_t pool) const;
  [[nodiscard]] std::vector<PoolView> source_views_at(std::size_t site, DispatchScope scope, Instant now);
  void carry_out(std::size_t pool, const Dispatch& plan, Instant now);
  void carry_out_for(std::size_t pool, Source& source, const Dispatch::PoolOrders& orders);
  void renew_zygotes_at(std::size_t site, const Dispatch& plan);
  [[nodiscard]] TenantId id_of(const std::string& tenant);
  [[nodiscard]] Instant deadline_of(const Waiter& waiter) const;
  [[nodiscard]] std::optional<Refusal> refusal_for(const Waiter& waiter, const Source* source, Instant now) const;
  [[nodiscard]] Lease grant(Waiter& waiter, std::size_t pool, Source& source);
  [[nodiscard]] std::shared_ptr<const DenialLog> log_denials(Sandbox& sandbox, const LeaseRequest& request);
  [[nodiscard]] bool any_offer_has_choice() const;
  [[nodiscard]] std::vector<Routed> route_waiters(Instant now);
  void count_arrival(Waiter& waiter, std::size_t pool, bool is_hit);
  void steer(Instant now);
  [[nodiscard]] double idle_budget_at(std::size_t site) const;
  void dispatch(DispatchScope scope);
  [[nodiscard]] std::vector<Routed*> waiters_to_plan_at(std::size_t site, std::vector<Routed>& line) const;
  void dispatch_at(std::size_t site, std::vector<Routed>& line, DispatchScope scope, Instant now);
  Meter::Charge release(SandboxId id, const char* end_reason);
  void recount(SandboxId id, std::int64_t bytes) { fleet_.recount(id, bytes); }
  void keep_house();
  void keep_house_by(Instant when);

  Clock& clock_;
  Meter& meter_;
  Tenants tenants_;
  std::unordered_map<std::string, TenantId> tenant_ids_;
  std::optional<double> idle_usd_per_second_;
  WallTime wall_time_at_boot_;  // Sizing needs the time of day, from a clock that never steps.
  Fleet fleet_;
  CpuLoad cpu_load_;
  std::function<void()> on_lack_of_room_;
  Router router_;
  std::vector<Offer> offers_;  // Each keeps its place for good.
  std::deque<PoolTarget> steering_;
  WaitQueue queue_;
  std::unique_ptr<Alarm> housekeeping_;
  Instant housekeeping_at_ = Instant::max();
  bool has_warmed_up_ = false;
  bool is_drain_announced_ = false;
  bool is_draining_ = false;
  Condition drained_;
};

}  // namespace sandfleet
