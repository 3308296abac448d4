#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/outcome.hpp"
#include "scheduler/fleet.hpp"
#include "scheduler/settings.hpp"
#include "scheduler/steering.hpp"

namespace sandfleet {

class Scheduler;

// One tenant's hold on one sandbox. However it ends, the sandbox is destroyed.
class Lease {
 public:
  Lease(Scheduler& scheduler, Fleet::Taken taken, bool was_warm)
      : scheduler_(&scheduler), taken_(std::move(taken)), was_warm_(was_warm) {}
  Lease(Lease&& other) noexcept
      : scheduler_(std::exchange(other.scheduler_, nullptr)),
        taken_(std::move(other.taken_)),
        was_warm_(other.was_warm_) {}
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  [[nodiscard]] SandboxId id() const { return taken_.id; }
  [[nodiscard]] Sandbox& sandbox() const { return *taken_.sandbox; }
  [[nodiscard]] const Template& spec() const { return *taken_.spec; }
  [[nodiscard]] bool was_warm() const { return was_warm_; }

  // Returns what it cost. The sandbox may not be used afterwards.
  Meter::Charge end();

 private:
  Scheduler* scheduler_;
  Fleet::Taken taken_;
  bool was_warm_;
};

struct LeaseRequest {
  std::string template_name;
  Attribution payer;
  std::int64_t queued_bytes = 0;  // The memory that the request holds while it waits.
};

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

  // What the target comes from.
  TargetReason reason = TargetReason::warm_min;
  SizingGoal goal;
  double expected_runs_per_second = 0;
  std::int64_t hinted_runs = 0;
  std::optional<Duration> start_time;
  std::optional<double> hit_rate;
};

using LearnedByTemplate = std::map<std::string, Learned>;

// Admits leases in the order that they were asked for, and keeps the pools filled. It lives on one thread.
class Scheduler {
 public:
  Scheduler(const Executor& executor, Clock& clock, Backend& backend, Meter& meter,
            const std::vector<Template>& templates, const SchedulerSettings& settings,
            const LearnedByTemplate& learned = {});

  // From now on every lease is of these templates, also for runs that wait already. The host stays as it is.
  void reload(const std::vector<Template>& templates, const SchedulerSettings& settings);

  // Valid until the next reload.
  [[nodiscard]] OrRefusal<const Template*> find_template(std::string_view name) const;

  // What a lease of it counts for.
  [[nodiscard]] OrRefusal<Load> lease_load(std::string_view template_name) const;

  // Announces runs, and returns the pool's status with that.
  [[nodiscard]] OrRefusal<PoolStatus> hint(std::string_view template_name, int runs, Duration within);

  [[nodiscard]] LearnedByTemplate learned() const;

  [[nodiscard]] Task<OrRefusal<Lease>> acquire(LeaseRequest request, std::stop_token cancel);

  [[nodiscard]] std::vector<PoolStatus> pools() const;
  [[nodiscard]] std::size_t queued() const { return queue_.size(); }
  [[nodiscard]] std::string_view backend_of(const Template& spec) const { return backend_.name_for(spec); }

  // Why a load balancer should not send work here, if it should not.
  [[nodiscard]] std::optional<std::string> unready_reason() const;

  // Refuses new leases and serves those asked for already. Completes when no sandbox is left.
  [[nodiscard]] Task<> drain();

 private:
  friend Lease;

  struct Waiter {
    LeaseRequest request;
    std::size_t pool = 0;
    Instant arrived;
    std::optional<OrRefusal<Lease>> answer;
    Condition answered;
  };
  using Queue = std::list<Waiter*>;

  [[nodiscard]] OrRefusal<std::size_t> find_pool(std::string_view template_name) const;
  [[nodiscard]] PoolStatus status_of(std::size_t pool) const;
  [[nodiscard]] WallTime sizing_time(Instant now) const { return wall_time_at_boot_ + now.time_since_epoch(); }
  [[nodiscard]] bool is_closing(std::size_t pool) const { return is_draining_ || fleet_.pools()[pool].is_removed; }
  void add_pool(const Template& spec, const Learned& learned);
  [[nodiscard]] PoolView view_of(std::size_t pool) const;
  void carry_out(std::size_t pool, const Dispatch& plan, Instant now);
  [[nodiscard]] std::optional<Refusal> standing_refusal(std::size_t pool, Instant now) const;
  [[nodiscard]] std::optional<Refusal> queue_refusal() const;
  Queue::iterator answer(Queue::iterator place, OrRefusal<Lease> outcome);
  void refuse_hopeless_waiters(Instant now);
  void dispatch(Upkeep upkeep);
  Meter::Charge release(SandboxId id);
  void keep_house();
  void keep_house_by(Instant when);

  Clock& clock_;
  Backend& backend_;
  Meter& meter_;
  QueueLimits limits_;
  std::optional<double> idle_usd_per_second_;
  WallTime wall_time_at_boot_;  // Sizing needs the time of day, from a clock that never steps.
  Fleet fleet_;
  std::deque<Steering> steering_;
  Queue queue_;
  std::int64_t queued_bytes_ = 0;
  std::unique_ptr<Alarm> housekeeping_;
  Instant housekeeping_at_ = Instant::max();
  bool has_warmed_up_ = false;
  bool is_draining_ = false;
  Condition drained_;
};

}  // namespace sandfleet
