// `sandfleet worker`: runs the process that owns this machine's sandboxes.
#include "worker/worker.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <stdexcept>

#include "cli/commands/commands.hpp"
#include "daemon/config/config.hpp"
#include "daemon/data_folder.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/log_format.hpp"

namespace sandfleet {
namespace {

struct WorkerFlags {
  std::string data_dir;
  std::string config_file;
  bool detaches = false;
};

// Returns in a new process, with the pipe on which that must write once it listens. The first process exits then, or
// with 1 if the new one ends before.
UniqueFd fork_into_background() {
  Pipe listening = make_pipe();
  const pid_t worker = checked(::fork(), "fork");
  if (worker == 0) {
    checked(::setsid(), "setsid");
    return std::move(listening.write);
  }
  listening.write.reset();
  if (!read_all(listening.read.get(), "the worker's pipe").empty()) ::_exit(0);
  ::waitpid(worker, nullptr, 0);
  ::_exit(1);
}

// The worker's own folder is the current one by now. One earlier log is kept.
void log_to_file() {
  constexpr std::uintmax_t kMostLogBytes = 1 << 20;
  if (std::filesystem::exists("log") && std::filesystem::file_size("log") > kMostLogBytes)
    std::filesystem::rename("log", "log.old");
  const UniqueFd log = open_file("log", O_WRONLY | O_CREAT | O_APPEND, 0644);
  checked(::dup2(open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO), "dup2");
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) checked(::dup2(log.get(), fd), "dup2");
}

int work(const WorkerFlags& flags) {
  ::prctl(PR_SET_NAME, "sandfleet");  // A worker that `serve` has started would be called "exe".
  const DataFolder folder(flags.data_dir);
  if (std::getenv("SUDO_UID") != nullptr && !std::filesystem::exists(folder.path()))
    throw std::runtime_error(folder.path() + " does not exist: make it without sudo, so that the daemon can use it");
  folder.create();
  WorkerOptions options{.data_folder = folder.path(), .is_transient = flags.detaches};
  if (!flags.config_file.empty()) options.sandbox_uid = read_sandbox_uid(flags.config_file);
  UniqueFd listening = flags.detaches ? fork_into_background() : UniqueFd();
  run_worker(options, [&listening] {
    if (listening) log_to_file();
    use_log_format(LogFormat::automatic);
    if (listening) write_all(std::exchange(listening, {}).get(), "listening", "the worker's pipe");
  });
  return 0;
}

}  // namespace

Action declare_worker(Flags& flags) {
  auto options = std::make_shared<WorkerFlags>();
  flags.add_data_dir(options->data_dir);
  flags.add_config(options->config_file);
  flags.add("--detach", &options->detaches,
            "Go on in the background, with the log in the data folder, and exit when no daemon needs the worker");
  return [options] { return work(*options); };
}

}  // namespace sandfleet
