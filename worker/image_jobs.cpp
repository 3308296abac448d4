#include "worker/image_jobs.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <boost/asio/posix/stream_descriptor.hpp>

#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/protocol/image_job.hpp"

namespace sandfleet {

UniqueFd start_image_job(const Executor& executor) {
  if (::geteuid() != 0) throw std::runtime_error("images need a worker with root");
  SocketPair sockets = make_socket_pair(SOCK_STREAM);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, sockets.theirs.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const std::array<const char*, 3> argv{"sandfleet", image_job::kCommand};
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, const_cast<char* const*>(argv.data()), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start an image job");

  const auto process = std::make_shared<asio::posix::stream_descriptor>(
      executor, checked(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)), "pidfd_open"));
  process->async_wait(asio::posix::stream_descriptor::wait_read,
                      [process, pid](const auto& /*error*/) { ::waitpid(pid, nullptr, WNOHANG); });
  return std::move(sockets.ours);
}

}  // namespace sandfleet
