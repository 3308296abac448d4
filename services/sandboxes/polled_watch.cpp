#include "services/sandboxes/polled_watch.hpp"

#include <boost/asio/this_coro.hpp>

#include "core/bytes.hpp"

namespace sandfleet {

Task<std::unique_ptr<PolledWatch>> PolledWatch::begin(Files& files, WatchRequest request) {
  auto polled = std::make_unique<PolledWatch>(request);
  std::unique_ptr<Watch> watch = files.watch(request.path, request.is_recursive, polled->stop_.get_token());
  co_await watch->next_events();
  const Executor executor = co_await asio::this_coro::executor;
  spawn(executor, gather(std::move(watch), polled->gathered_));
  co_return polled;
}

Task<> PolledWatch::gather(std::unique_ptr<Watch> watch, std::shared_ptr<Gathered> gathered) {
  try {
    while (gathered->bytes < kMiB) {
      std::vector<FileEvent> events = co_await watch->next_events();
      for (FileEvent& event : events)
        gathered->bytes += sizeof event + gathered->events.emplace_back(std::move(event)).name.size();
    }
    gathered->failure = {RefusalCode::limit_reached, "more than 1 MiB of events went unread"};
  } catch (const Refused& refused) {
    gathered->failure = refused.refusal();
  }
}

std::vector<FileEvent> PolledWatch::take_events() {
  if (gathered_->events.empty() && gathered_->failure) throw Refused(*gathered_->failure);
  gathered_->bytes = 0;
  return std::exchange(gathered_->events, {});
}

}  // namespace sandfleet
