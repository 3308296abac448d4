#include "async/fair_thread_pool.hpp"

#include <exception>

#include "async/condition.hpp"

namespace sandfleet {

struct FairThreadPool::Waiter {
  bool has_thread = false;
  Condition granted;
};

FairThreadPool::FairThreadPool(int threads, int threads_per_owner)
    : threads_(threads), free_threads_(threads), threads_per_owner_(threads_per_owner) {}

Task<> FairThreadPool::run(std::string owner, std::function<void()> job) {
  Queue& queue = queues_[owner];
  if (queue.place == 0) queue.place = ++last_place_;
  Waiter waiter;
  queue.waiting.push_back(&waiter);
  hand_out_threads();
  while (!waiter.has_thread) co_await waiter.granted.wait();

  std::exception_ptr fault;
  try {
    co_await threads_.run(std::move(job));
  } catch (...) {
    fault = std::current_exception();
  }
  ++free_threads_;
  queue.place = ++last_place_;
  if (--queue.running == 0 && queue.waiting.empty()) queues_.erase(owner);
  hand_out_threads();
  if (fault) std::rethrow_exception(fault);
}

void FairThreadPool::hand_out_threads() {
  while (free_threads_ > 0) {
    Queue* next = nullptr;
    for (auto& [owner, queue] : queues_) {
      const bool may_start = !queue.waiting.empty() && queue.running < threads_per_owner_;
      if (may_start && (next == nullptr || queue.place < next->place)) next = &queue;
    }
    if (next == nullptr) return;
    --free_threads_;
    ++next->running;
    next->place = ++last_place_;
    next->waiting.front()->has_thread = true;
    next->waiting.front()->granted.notify();
    next->waiting.pop_front();
  }
}

}  // namespace sandfleet
