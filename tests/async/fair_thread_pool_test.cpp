#include "async/fair_thread_pool.hpp"

#include <gtest/gtest.h>

#include <boost/asio/io_context.hpp>
#include <chrono>
#include <latch>
#include <stdexcept>
#include <string>
#include <thread>

#include "async/offload.hpp"

namespace sandfleet {
namespace {

TEST(FairThreadPool, OwnersTakeTurns) {
  asio::io_context loop;
  FairThreadPool threads(1, 1);
  std::string order;
  std::latch all_queued(1);
  for (const char owner : std::string("aaaabbc")) {
    const std::function<void()> job = [&, owner] {
      all_queued.wait();
      order += owner;
    };
    spawn(loop.get_executor(), threads.run(std::string(1, owner), job));
  }
  loop.poll();
  all_queued.count_down();
  loop.run();
  EXPECT_EQ(order, "abcabaa");
}

Task<> count_failure(FairThreadPool& threads, int& failures) {
  const std::function<void()> job = [] { throw std::runtime_error("the job failed"); };
  try {
    co_await threads.run("a", job);
  } catch (const std::runtime_error&) {
    ++failures;
  }
}

TEST(FairThreadPool, AJobThatThrowsGivesItsThreadBack) {
  asio::io_context loop;
  FairThreadPool threads(1, 1);
  int failures = 0;
  for (int each = 0; each < 3; ++each) spawn(loop.get_executor(), count_failure(threads, failures));
  loop.run();
  EXPECT_EQ(failures, 3);
}

TEST(Offload, ATenantsLongJobsHoldUpNeitherItsShortJobsNorOtherTenants) {
  asio::io_context loop;
  std::latch others_have_run(2);
  const std::function<void()> stuck = [&] { others_have_run.wait(); };
  const std::function<void()> other = [&] { others_have_run.count_down(); };
  for (int each = 0; each < 50; ++each) spawn(loop.get_executor(), offload("greedy", 30'000'000, stuck));
  spawn(loop.get_executor(), offload("greedy", 100'000, other));
  spawn(loop.get_executor(), offload("other", 30'000'000, other));
  loop.run_for(std::chrono::seconds(30));  // Only a failing test waits this long.
  EXPECT_TRUE(loop.stopped());
}

TEST(Offload, OnlyAHeavyJobLeavesTheEventLoop) {
  asio::io_context loop;
  std::thread::id light;
  std::thread::id heavy;
  spawn(loop.get_executor(), offload("a", kHeaviestInlineJob, [&light] { light = std::this_thread::get_id(); }));
  spawn(loop.get_executor(), offload("a", kHeaviestInlineJob + 1, [&heavy] { heavy = std::this_thread::get_id(); }));
  loop.run();
  EXPECT_EQ(light, std::this_thread::get_id());
  EXPECT_NE(heavy, std::this_thread::get_id());
  EXPECT_NE(heavy, std::thread::id());
}

}  // namespace
}  // namespace sandfleet
