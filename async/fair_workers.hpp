#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "async/workers.hpp"

namespace sandfleet {

// Worker threads that several owners, such as tenants, share. Each owner's jobs wait in a queue of its own, and the
// queues take turns. No owner gets every thread, so a long queue or a long job delays only its owner.
class FairWorkers {
 public:
  FairWorkers(int threads, int threads_per_owner);

  // Resumes the caller when `job` has run, with its exception if it threw. The job may refer to the caller's locals.
  [[nodiscard]] Task<> run(std::string owner, std::function<void()> job);

 private:
  struct Waiter;
  struct Queue {
    std::uint64_t place = 0;  // Of the queues that may start a job, the one with the lowest goes next.
    int running = 0;
    std::deque<Waiter*> waiting;
  };

  void hand_out_threads();

  Workers workers_;
  int free_threads_;
  int threads_per_owner_;
  std::map<std::string, Queue> queues_;  // Only of owners that have a job.
  std::uint64_t last_place_ = 0;
};

}  // namespace sandfleet
