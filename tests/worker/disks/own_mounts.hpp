#pragma once

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "os/environment.hpp"

namespace sandfleet {

// Runs a test as root in a mount namespace of its own, with an empty tmpfs as the current directory.
class OwnMountsTest : public testing::Test {
 protected:
  void SetUp() override {
    if (::geteuid() != 0 || ::access("/dev/loop-control", W_OK) < 0 || ::unshare(CLONE_NEWNS) < 0) {
      ASSERT_NE(environment_variable("CI"), "true") << "needs root and loop devices";
      GTEST_SKIP() << "needs root and loop devices";
    }
    ASSERT_EQ(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(::mount("tmpfs", "/mnt", "tmpfs", 0, "size=2g"), 0);
    ASSERT_EQ(::chdir("/mnt"), 0);
  }

  [[nodiscard]] static bool is_set_up() { return !IsSkipped() && !HasFatalFailure(); }
};

}  // namespace sandfleet
