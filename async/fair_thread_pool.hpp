#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "async/thread_pool.hpp"

namespace sandfleet {

// A thread pool that several owners, such as tenants, share fairly. Each owner has its own queue of jobs, and the
// queues take turns. An owner uses at most `threads_per_owner` threads, so a long queue or a long job delays only its
// owner. Destroying the pool waits for the running jobs.
class FairThreadPool {
 public:
  FairThreadPool(int threads, int threads_per_owner);

  // As ThreadPool::run, but the job first waits for its owner's turn.
  [[nodiscard]] Task<> run(std::string owner, std::function<void()> job);

 private:
  struct Waiter;
  struct Queue {
    std::uint64_t place = 0;  // Among the queues that may start a job, the one with the lowest place goes next.
    int running = 0;
    std::deque<Waiter*> waiting;
  };

  void hand_out_threads();

  ThreadPool threads_;
  int free_threads_;
  int threads_per_owner_;
  std::map<std::string, Queue> queues_;  // Only owners with a waiting or running job have an entry.
  std::uint64_t last_place_ = 0;
};

}  // namespace sandfleet
