#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "core/outcome.hpp"
#include "pool/warm_target.hpp"
#include "scheduler/fleet.hpp"
#include "scheduler/settings.hpp"

namespace sandfleet {

class Scheduler;

// One tenant's hold on one sandbox. However it ends, the sandbox is destroyed.
class Lease {
 public:
  Lease(Scheduler& scheduler, const Fleet::Taken& taken, bool was_warm)
      : scheduler_(&scheduler), taken_(taken), was_warm_(was_warm) {}
  Lease(Lease&& other) noexcept
      : scheduler_(std::exchange(other.scheduler_, nullptr)), taken_(other.taken_), was_warm_(other.was_warm_) {}
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  [[nodiscard]] SandboxId id() const { return taken_.id; }
  [[nodiscard]] Sandbox& sandbox() const { return *taken_.sandbox; }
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
};

// Admits leases in the order that they were asked for, and keeps the pools filled. It lives on one thread.
class Scheduler {
 public:
  Scheduler(const Executor& executor, Clock& clock, Backend& backend, Meter& meter,
            const std::vector<Template>& templates, const SchedulerSettings& settings);

  [[nodiscard]] OrRefusal<const Template*> find_template(std::string_view name) const;

  [[nodiscard]] Task<OrRefusal<Lease>> acquire(LeaseRequest request, std::stop_token cancel);

  [[nodiscard]] std::vector<PoolStatus> pools() const;
  [[nodiscard]] std::size_t queued() const { return queue_.size(); }
  [[nodiscard]] std::string_view backend_name() const { return backend_.name(); }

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
  Fleet fleet_;
  std::vector<WarmTarget> targets_;
  Queue queue_;
  std::int64_t queued_bytes_ = 0;
  std::unique_ptr<Alarm> housekeeping_;
  Instant housekeeping_at_ = Instant::max();
  bool has_warmed_up_ = false;
  bool is_draining_ = false;
  Condition drained_;
};

}  // namespace sandfleet
