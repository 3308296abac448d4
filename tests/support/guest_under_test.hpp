#pragma once

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <span>
#include <string>
#include <system_error>

#include "guest/layout.hpp"
#include "os/descriptor_passing.hpp"
#include "os/files.hpp"

namespace sandfleet::test {

// The real supervisor, as a plain child process with no sandbox around it. This object stands in for its worker. The
// destructor waits for the supervisor's end, so hang up its channel first, unless it is kept.
class GuestUnderTest {
 public:
  explicit GuestUnderTest(std::string path) {
    SocketPair ends = make_socket_pair(SOCK_STREAM);
    socket_ = std::move(ends.ours);
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends.theirs.get(), layout::kParentFd);
    std::string mode = "supervise";
    const std::array<char*, 3> argv{path.data(), mode.data(), nullptr};
    const int error = ::posix_spawn(&pid_, path.c_str(), &actions, nullptr, argv.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), path);
  }
  GuestUnderTest(const GuestUnderTest&) = delete;
  GuestUnderTest& operator=(const GuestUnderTest&) = delete;
  ~GuestUnderTest() {
    socket_.reset();
    await_end();
  }

  void give_channel(const UniqueFd& guest_end) const {
    const std::byte message{};
    const int number = guest_end.get();
    send_with_descriptors(socket_.get(), std::span(&message, 1), std::span(&number, 1), 0);
  }

  void await_end() {
    if (pid_ != 0) ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

 private:
  UniqueFd socket_;
  pid_t pid_ = 0;
};

}  // namespace sandfleet::test
