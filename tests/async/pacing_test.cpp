#include "async/pacing.hpp"

#include <gtest/gtest.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <string>

namespace sandfleet {
namespace {

Task<> take_turns(char name, int turns, std::string& order) {
  for (int turn = 0; turn < turns; ++turn) {
    co_await next_turn();
    order += name;
  }
}

TEST(Pacing, CoroutinesTakeTurnsInTheOrderThatTheyAsked) {
  asio::io_context loop;
  std::string order;
  spawn(loop.get_executor(), take_turns('a', 3, order));
  spawn(loop.get_executor(), take_turns('b', 1, order));
  spawn(loop.get_executor(), take_turns('c', 2, order));
  loop.run();
  EXPECT_EQ(order, "abcaca");
}

TEST(Pacing, OtherWorkWaitsForOneTurnHoweverManyAreQueued) {
  asio::io_context loop;
  std::string order;
  for (int each = 0; each < 100; ++each) spawn(loop.get_executor(), take_turns('.', 2, order));
  while (order.size() < 10) loop.run_one();
  asio::post(loop, [&order] { order += '!'; });
  loop.run();
  EXPECT_EQ(order.find('!'), 11U);
}

TEST(Pacing, ATurnIsUsedUpByOneLargePieceOrManyEmptyOnes) {
  EXPECT_FALSE(Pacer().is_due_after(10'000));
  EXPECT_TRUE(Pacer().is_due_after(65'536));
  Pacer pacer;
  int turns = 0;
  for (int piece = 0; piece < 320; ++piece) turns += pacer.is_due_after(0) ? 1 : 0;
  EXPECT_EQ(turns, 10);
}

}  // namespace
}  // namespace sandfleet
