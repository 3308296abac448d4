#include "backends/local/start_worker.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <array>
#include <boost/algorithm/string/trim.hpp>

#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/cgroups/cgroup_host.hpp"

namespace sandfleet {

void start_worker(const std::string& data_folder) {
  try {
    std::ignore = claim_own_cgroup();  // On cgroup v2, the daemon must leave the cgroup that the worker will divide.
  } catch (const std::runtime_error& error) {
    spdlog::debug("the worker will have no cgroup: {}", error.what());
  }

  Pipe printed = make_pipe();
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, printed.write.get(), fd);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const std::array<const char*, 6> argv{"sandfleet", "worker", "--detach", "--data-dir", data_folder.c_str()};
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, const_cast<char* const*>(argv.data()), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start the worker");

  printed.write.reset();
  const std::string complaint = boost::trim_copy(read_all(printed.read.get(), "the worker's output"));
  int status = 0;
  checked(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "waitpid");
  if (status != 0) throw std::runtime_error("cannot start the worker: " + complaint);
}

}  // namespace sandfleet
