#include "async/pacing.hpp"

#include <boost/asio/execution_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <deque>

#include "async/condition.hpp"

namespace sandfleet {
namespace {

// The coroutines that wait for a turn. Asio keeps one such queue for each event loop.
class TurnQueue final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit TurnQueue(asio::execution_context& loop) : service(loop) {}

  // The first coroutine is about to resume, and will then wake the second.
  std::deque<Condition> waiting;

 private:
  void shutdown() override { waiting.clear(); }
};

}  // namespace

Task<> next_turn() {
  const Executor executor = co_await asio::this_coro::executor;
  std::deque<Condition>& waiting =
      asio::use_service<TurnQueue>(asio::query(executor, asio::execution::context)).waiting;
  waiting.emplace_back();
  if (waiting.size() == 1) {
    co_await asio::post(executor, asio::use_awaitable);
  } else {
    co_await waiting.back().wait();
  }
  waiting.pop_front();
  if (!waiting.empty()) waiting.front().notify();
}

}  // namespace sandfleet
