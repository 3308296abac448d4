#include "async/condition.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace sandfleet {

template <typename Handler>
struct Condition::WaitingHandler final : Waiter {
  explicit WaitingHandler(Handler waiting) : handler(std::move(waiting)) {}
  void resume() override { asio::post(std::move(handler)); }
  Handler handler;
};

Task<> Condition::wait() {
  return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(
      [this]<typename Handler>(Handler handler) {
        waiters_.push_back(std::make_unique<WaitingHandler<Handler>>(std::move(handler)));
      },
      asio::use_awaitable);
}

void Condition::notify() {
  for (const auto& waiter : waiters_) waiter->resume();
  waiters_.clear();
}

}  // namespace sandfleet
