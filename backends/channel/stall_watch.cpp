#include "backends/channel/stall_watch.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "async/sleep.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenPings = 5s;  // In a cloud, each ping costs two calls to the provider.
constexpr Duration kSlowestUsualPing = 2s;
constexpr Duration kPingTimeout = 30s;

// In a cloud, a program can hold up its own supervisor to look like a stall. These bound the time that it gains.
constexpr Duration kLongestExtension = 30s;
constexpr Duration kLongestDelivery = 3min;  // The time allowed for sending a run's files.

struct StopWhenDropped {
  ~StopWhenDropped() { source.request_stop(); }

  std::stop_source source;
};

}  // namespace

TimeLimit StallWatch::limit_time(StartTime start, Duration time, std::function<void()> expired) {
  auto limit = std::make_shared<StopWhenDropped>();
  if (start->has_value()) start = nullptr;
  spawn(executor_,
        keep_limit(shared_from_this(), std::move(start), time, std::move(expired), limit->source.get_token()));
  return limit;
}

TimeLimit StallWatch::check_answers() {
  auto limit = std::make_shared<StopWhenDropped>();
  spawn(executor_, keep_pinging(shared_from_this(), limit->source.get_token()));
  return limit;
}

void StallWatch::set_frozen(bool is_frozen) {
  if (is_frozen_ && !is_frozen) thawed_ = clock_.now();
  is_frozen_ = is_frozen;
}

Task<> StallWatch::keep_limit(std::shared_ptr<StallWatch> self, StartTime start, Duration time,
                              std::function<void()> expired, std::stop_token stop) {
  Task<bool> arrival = start ? self->await_start(start, time, stop) : self->ping(stop);
  const bool has_arrived = co_await std::move(arrival);
  if (!has_arrived) co_return;
  const Instant begun = start ? **start : self->clock_.now();
  const bool has_expired = co_await self->await_expiry(begun, time, stop);
  if (!has_expired || stop.stop_requested()) co_return;
  expired();
  co_await keep_pinging(self, stop);  // The request that ends the work may stall too.
}

Task<> StallWatch::keep_pinging(std::shared_ptr<StallWatch> self, std::stop_token stop) {
  for (bool is_answered = true; is_answered;) {
    co_await sleep(self->clock_, kBetweenPings, stop);
    is_answered = co_await self->ping(stop);
  }
}

// Sends no ping if the process starts promptly.
Task<bool> StallWatch::await_start(StartTime start, Duration time, std::stop_token stop) {
  const Instant sent = clock_.now();
  for (;;) {
    co_await sleep(clock_, std::clamp<Duration>(time, 100ms, kSlowestUsualPing), stop);
    if (start->has_value()) co_return true;
    const bool is_answered = co_await ping(stop);
    if (!is_answered || start->has_value()) co_return is_answered;
    if (clock_.now() - sent < kLongestDelivery) continue;
    give_up("its program has not started");
    co_return false;
  }
}

Task<bool> StallWatch::await_expiry(Instant begun, Duration time, std::stop_token stop) {
  const Instant latest_end = begun + time + kLongestExtension;
  Instant end = begun + time;
  for (Instant heard = begun;; heard = clock_.now()) {
    co_await sleep(clock_, std::min(end, heard + kBetweenPings) - clock_.now(), stop);
    const Instant sent = clock_.now();
    const bool is_answered = co_await ping(stop);
    if (!is_answered) co_return false;
    // The stall may have begun at any time since the last answer, and have kept the program from its input or output.
    if (clock_.now() - sent > kSlowestUsualPing) end = std::min(latest_end, end + (clock_.now() - heard));
    if (sent >= end) co_return true;
  }
}

Task<bool> StallWatch::ping(std::stop_token stop) {
  if (stop.stop_requested()) co_return false;
  std::unique_ptr<Alarm> timeout;
  timeout = clock_.after(kPingTimeout, [this, &timeout] {
    const Instant until = (is_frozen_ ? clock_.now() : thawed_) + kPingTimeout;
    if (until > clock_.now()) return timeout->set(until);
    give_up("its guest does not answer");
  });
  // Any request would do. The guest refuses this one at once, as it names a folder.
  Channel::Stream stream(channel_);
  stream.send(FrameType::get_file, PayloadWriter().number(0).text("/").bytes());
  const std::optional<Channel::Message> answer = co_await stream.receive(std::move(stop));
  co_return answer.has_value();
}

void StallWatch::give_up(const char* why) {
  spdlog::warn("giving a sandbox up as lost: {}", why);
  channel_->close(/*may_have_lost_frames=*/true);
}

}  // namespace sandfleet
