#pragma once

#include <memory>
#include <stop_token>

#include "backends/bases.hpp"
#include "backends/local/worker_link.hpp"

namespace sandfleet {

// The daemon's hold on a base in the worker. The scheduler's BaseHandle and the base's sandboxes share it, and the base
// is dropped with the last of them.
class WorkerBase {
 public:
  // Begins to start the base, as soon as there is a worker. `events` may be called after this object is destroyed.
  WorkerBase(const Executor& executor, WorkerLink& link, std::int64_t number, const Template& spec, BaseEvents events);
  WorkerBase(const WorkerBase&) = delete;
  WorkerBase& operator=(const WorkerBase&) = delete;
  ~WorkerBase();

  [[nodiscard]] Task<OrStartFailure<void>> await_ready(std::stop_token stop);
  // Asks the worker. The base must have been ready.
  [[nodiscard]] Task<bool> takes_requests() const;
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] std::int64_t number() const;
  // Null until the worker has been asked for the base.
  [[nodiscard]] const std::shared_ptr<WorkerConnection>& worker() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sandfleet
