#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/outcome.hpp"
#include "scheduler/capacity/long_lived_slots.hpp"
#include "scheduler/dispatcher.hpp"
#include "scheduler/pools/pool_status.hpp"

namespace sandfleet {

// What the daemon has learned of its traffic, which it saves for the next daemon.
struct LearnedTraffic {
  LearnedByPools pools;
  PlacementHistory placement;
};

// The scheduler's front: services ask it for leases, and the daemon reloads and drains it. It admits a request into the
// wait queue, and sees to it that a dispatch follows every change. The daemon owns it, and it lives on the event loop.
//
// Its parts, from those that decide to those that keep the records:
//   Dispatcher        serves the wait queue, and refills the pools
//   PlacementPolicy   prefers the operator's own sites or a cloud
//   PoolRegistry      the templates, and a Pool for each on each of its backends
//   Dormancy          takes the pools that nobody uses out of the dispatches
//   Starter           brings a sandbox from its order to ready
//   Fleet             owns it from ready to gone
//   SiteState         what is taken of each site
class Scheduler {
 public:
  // The sites and the meter must outlive the scheduler.
  Scheduler(const Executor& executor, Clock& clock, const Sites& sites, Meter& meter,
            const std::vector<Template>& templates, SchedulerSettings settings, const LearnedTraffic& learned = {});

  // Waits for a sandbox in which to do one run.
  [[nodiscard]] Task<OrRefusal<Lease>> acquire(LeaseRequest request, std::stop_token cancel);

  // The same for a long-lived sandbox, which is refused at once if such sandboxes have their whole share of every site
  // that could take it. With `must_pause` it goes only to a site that can pause it.
  [[nodiscard]] Task<OrRefusal<LongLivedLease>> acquire_long_lived(LeaseRequest request, bool must_pause,
                                                                   std::stop_token cancel);

  // Whether there is room for only a few more long-lived sandboxes of the template, or for none.
  [[nodiscard]] bool is_short_of_long_lived_room(std::string_view template_name) const;

  // Takes over a lease of an earlier daemon, whatever the limits are now. If its sandbox is gone, gives nothing and
  // closes its interval. Call it before the event loop has run anything for the scheduler.
  [[nodiscard]] std::optional<LongLivedLease> adopt(AdoptionRequest request);
  // Null unless the template's backend holds a kept sandbox's files beyond the end of its processes.
  [[nodiscard]] SavedFiles* saved_files(const Template& spec) const;

  // As in PoolRegistry.
  [[nodiscard]] int ready_from_snapshot(const std::string& name) const { return registry_.ready_from_snapshot(name); }
  void forget_snapshot(const std::string& name);

  // Announces runs, and returns the status of the pool that will serve them. The operator's hints may be for any
  // tenant's runs.
  [[nodiscard]] OrRefusal<PoolStatus> hint(std::string_view template_name, int runs, Duration within,
                                           const std::string& tenant = kOperator);

  // From now on every lease is of these templates, also for requests that wait already. The sites stay as they are.
  void reload(const std::vector<Template>& templates, const SchedulerSettings& settings);

  // The result is valid until the next reload.
  [[nodiscard]] OrRefusal<const Template*> find_template(std::string_view name) const;

  // Whether there is such a template, and its pool is on demand.
  [[nodiscard]] bool is_on_demand(std::string_view template_name) const;

  // Why the template could run on none of its backends, if so. Throws if one of them was not set up at the start.
  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const {
    return registry_.find_obstacle(spec);
  }

  [[nodiscard]] Tenants& tenants() { return tenants_; }
  [[nodiscard]] std::vector<PoolStatus> pools() const;
  [[nodiscard]] std::size_t queued() const { return queue_.size(); }
  [[nodiscard]] PlacementStatus placement() const { return placement_.status(); }
  [[nodiscard]] LearnedTraffic learned_traffic() const { return {registry_.learned(), placement_.history()}; }

  // Why a load balancer should not send work here, if it should not.
  [[nodiscard]] std::optional<std::string> unready_reason() const;

  // From now on the scheduler reports that it is not ready, but it serves as before.
  void announce_drain() { is_drain_announced_ = true; }

  // Refuses new leases and serves those asked for already. Completes when no sandbox is left.
  [[nodiscard]] Task<> drain();

 private:
  void add_site(const Executor& executor, Site& site);
  [[nodiscard]] OrRefusal<const TemplatePools*> find_pools(const LeaseRequest& request);
  [[nodiscard]] OrRefusal<Tenants::Slot> admit(const LeaseRequest& request);
  [[nodiscard]] Task<OrRefusal<Lease>> wait_for_lease(LeaseRequest request, const LongLivedSlots* long_lived,
                                                      std::stop_token cancel);
  WaitQueue::Position enqueue(Waiter& waiter);
  void wake_pools_of(const TemplatePools& pools);
  void review_dormancy();
  void dispatch(DispatchScope scope);
  void maintain();

  Clock& clock_;
  LedgerQueue& ledger_;
  SchedulerSettings settings_;
  Tenants tenants_;
  WaitQueue queue_;
  EarliestAlarm maintenance_;
  Fleet fleet_;
  Starter starter_;
  std::deque<SiteState> sites_;
  PoolRegistry registry_;
  PlacementPolicy placement_;
  Dispatcher dispatcher_;
  std::chrono::sys_seconds dormancy_reviewed_in_;
  bool has_warmed_up_ = false;
  bool is_drain_announced_ = false;
  Condition dispatched_;  // Notified only during the drain.
};

}  // namespace sandfleet
