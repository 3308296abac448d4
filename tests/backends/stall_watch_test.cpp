#include "backends/channel/stall_watch.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <csignal>

#include "os/files.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/pending.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

// A StallWatch on a channel whose guest the test plays. One stream waits for a frame throughout, and so shows when the
// sandbox is lost.
class StallWatchTest : public testing::Test {
 protected:
  StallWatchTest() {
    std::signal(SIGPIPE, SIG_IGN);
    SocketPair sockets = make_socket_pair(SOCK_STREAM);
    guest_ = std::move(sockets.theirs);
    channel_ = std::make_shared<Channel>(asio::posix::stream_descriptor(loop_, sockets.ours.release()));
    spawn(loop_.get_executor(), channel_->serve());
    process_.emplace(channel_);
    next_frame_.emplace(loop_.get_executor(), process_->receive());
    watch_ = std::make_shared<StallWatch>(loop_.get_executor(), clock_, channel_);
  }

  void TearDown() override {
    limit_.reset();
    channel_->close(/*may_have_lost_frames=*/true);
    settle();
  }

  void set_limit(Duration time) {
    limit_ = watch_->limit_time(start_, time, [this] { has_expired_ = true; });
  }
  void start_process() { *start_ = clock_.now(); }
  void stay_silent(Duration time) { clock_.advance(time); }

  void answer_for(Duration time) {
    constexpr Duration kStep = 100ms;
    for (answer_pings(); time > 0s; time -= kStep) {
      clock_.advance(kStep);
      answer_pings();
    }
  }

  [[nodiscard]] bool is_lost() const { return next_frame_->is_done(); }
  [[nodiscard]] bool has_expired() const { return has_expired_; }
  [[nodiscard]] int pings() const { return pings_; }
  [[nodiscard]] StallWatch& watch() const { return *watch_; }
  void drop_limit() { limit_.reset(); }

 private:
  void settle() {
    loop_.restart();
    loop_.poll();
  }

  void answer_pings() {
    settle();
    std::string chunk(kDataChunkBytes, '\0');
    const ssize_t size = ::recv(guest_.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    FrameDecoder decoder;
    decoder.feed(std::string_view(chunk).substr(0, std::max<ssize_t>(size, 0)));
    while (const auto request = decoder.next()) {
      if (request->type != FrameType::get_file) continue;
      ++pings_;
      std::string answer;
      append_frame(answer, {FrameType::failed, request->stream, ""});
      write_all(guest_.get(), answer, "the channel");
    }
    settle();
  }

  asio::io_context loop_;
  ManualClock clock_{[this] { settle(); }};
  UniqueFd guest_;
  std::shared_ptr<Channel> channel_;
  std::optional<Channel::Stream> process_;
  std::optional<Pending<std::optional<Channel::Message>>> next_frame_;
  std::shared_ptr<StallWatch> watch_;
  StallWatch::StartTime start_ = std::make_shared<std::optional<Instant>>();
  TimeLimit limit_;
  bool has_expired_ = false;
  int pings_ = 0;
};

TEST_F(StallWatchTest, ExpiresOnTimeWhileTheGuestAnswers) {
  set_limit(12s);
  start_process();
  answer_for(11'900ms);
  EXPECT_FALSE(has_expired());
  answer_for(100ms);
  EXPECT_TRUE(has_expired());
}

TEST_F(StallWatchTest, SendsNothingForAShortRun) {
  set_limit(60s);
  start_process();
  answer_for(4s);
  drop_limit();
  answer_for(100s);
  EXPECT_EQ(pings(), 0);
  EXPECT_FALSE(has_expired());
}

TEST_F(StallWatchTest, CountsFromTheStartOfTheProcess) {
  set_limit(3s);
  answer_for(20s);
  start_process();
  answer_for(2'900ms);
  EXPECT_FALSE(has_expired());
  answer_for(100ms);
  EXPECT_TRUE(has_expired());
}

TEST_F(StallWatchTest, LeavesAStallOutOfTheTime) {
  set_limit(8s);
  start_process();
  answer_for(5s);
  stay_silent(20s);
  answer_for(2'900ms);
  EXPECT_FALSE(has_expired());
  answer_for(100ms);
  EXPECT_TRUE(has_expired());
}

TEST_F(StallWatchTest, LosesASilentSandboxAndReportsNoTimeout) {
  set_limit(1s);
  start_process();
  stay_silent(30s);
  EXPECT_FALSE(is_lost());
  stay_silent(1s);
  EXPECT_TRUE(is_lost());
  EXPECT_FALSE(has_expired());
}

TEST_F(StallWatchTest, LosesASandboxThatGoesSilentAfterTheLimit) {
  set_limit(1s);
  start_process();
  answer_for(1s);
  stay_silent(35s);
  EXPECT_TRUE(is_lost());
}

TEST_F(StallWatchTest, BoundsWhatAProgramGainsByHoldingUpItsSupervisor) {
  set_limit(10s);
  start_process();
  for (int round = 0; round < 6; ++round) {
    stay_silent(10s);
    answer_for(0s);
  }
  EXPECT_TRUE(has_expired());
}

TEST_F(StallWatchTest, LosesASandboxThatAnswersAndNeverStartsTheProcess) {
  set_limit(1s);
  answer_for(181s);
  EXPECT_TRUE(is_lost());
  EXPECT_FALSE(has_expired());
}

TEST_F(StallWatchTest, KeepsAFrozenSandbox) {
  set_limit(1h);
  start_process();
  watch().set_frozen(true);
  stay_silent(10min);
  watch().set_frozen(false);
  stay_silent(29s);
  EXPECT_FALSE(is_lost());
  stay_silent(1s);
  EXPECT_TRUE(is_lost());
}

}  // namespace
}  // namespace sandfleet::test
