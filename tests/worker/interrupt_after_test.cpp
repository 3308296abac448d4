#include "os/interrupt_after.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <thread>

#include "os/files.hpp"

namespace sandfleet {
namespace {

TEST(InterruptAfter, EndsACallThatWouldWaitForEverEvenIfItBeginsLate) {
  const Pipe empty = make_pipe();
  const InterruptAfter limit(std::chrono::milliseconds(1));
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  char byte = 0;
  const ssize_t size = ::read(empty.read.get(), &byte, 1);
  EXPECT_EQ(errno, EINTR);
  EXPECT_EQ(size, -1);
}

}  // namespace
}  // namespace sandfleet
