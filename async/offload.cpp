#include "async/offload.hpp"

#include <algorithm>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/this_coro.hpp>
#include <optional>
#include <thread>

#include "async/fair_thread_pool.hpp"

namespace sandfleet {
namespace {

// A tenant has one queue for jobs up to this weight and one for the rest, so that its short jobs pass its long ones.
constexpr std::size_t kHeaviestShortJob = 1'048'576;

// The threads behind `offload`. Asio creates one instance for each event loop, at the first heavy job, and shuts it
// down before it destroys the loop's coroutines.
class OffloadThreads final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit OffloadThreads(asio::execution_context& loop) : service(loop) {
    // With its two queues, one tenant can take half of the threads.
    const int count = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 4, 16);
    threads.emplace(count, count / 4);
  }

  std::optional<FairThreadPool> threads;

 private:
  void shutdown() override { threads.reset(); }
};

}  // namespace

Task<> offload(std::string tenant, std::size_t weight, std::function<void()> job) {
  if (weight <= kHeaviestInlineJob) co_return job();
  const Executor executor = co_await asio::this_coro::executor;
  FairThreadPool& threads = *asio::use_service<OffloadThreads>(asio::query(executor, asio::execution::context)).threads;
  tenant += weight <= kHeaviestShortJob ? "\nshort" : "\nlong";
  co_await threads.run(std::move(tenant), std::move(job));
}

}  // namespace sandfleet
