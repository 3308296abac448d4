#include "images/host_program.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <csignal>

#include "core/at_exit.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostErrorBytes = 8192;
constexpr int kTickMilliseconds = 50;

pid_t start(const HostProgram& call, int output, int errors) {
  std::vector<std::string> words{"bwrap",
                                 "--die-with-parent",
                                 "--new-session",
                                 "--unshare-pid",
                                 "--ro-bind",
                                 "/",
                                 "/",
                                 "--dev",
                                 "/dev",
                                 "--proc",
                                 "/proc",
                                 "--bind",
                                 call.folder,
                                 call.folder,
                                 "--setenv",
                                 "TMPDIR",
                                 call.folder};
  if (!call.has_network) words.emplace_back("--unshare-net");
  words.emplace_back("--");
  words.insert(words.end(), call.words.begin(), call.words.end());
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  const UniqueFd input = memory_file(call.input);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  const AtExit destroy([&] { ::posix_spawn_file_actions_destroy(&actions); });
  ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, "bwrap", &actions, nullptr, pointers.data(), environ);
  if (error != 0) throw std::system_error(error, std::generic_category(), "bwrap");
  return pid;
}

// Returns what the pipe has, if `polled` says that it is ready. Closes the pipe at its end.
std::string read_ready(UniqueFd& pipe, const pollfd& polled) {
  if (polled.revents == 0) return {};
  std::string bytes(std::size_t{64} << 10, '\0');
  bytes.resize(checked(TEMP_FAILURE_RETRY(::read(pipe.get(), bytes.data(), bytes.size())), "reading a tool's output"));
  if (bytes.empty()) pipe.reset();
  return bytes;
}

// Passes the output on until the program has closed both pipes, and returns the end of its standard error.
std::string follow(const HostProgram& call, UniqueFd& output, UniqueFd& errors) {
  std::string said;
  while (output || errors) {
    std::array<pollfd, 2> polled{{{.fd = output.get(), .events = POLLIN}, {.fd = errors.get(), .events = POLLIN}}};
    if (::poll(polled.data(), polled.size(), kTickMilliseconds) < 0 && errno != EINTR) checked(-1, "poll");
    if (const std::string bytes = read_ready(output, polled[0]); call.on_output) call.on_output(bytes);
    said += read_ready(errors, polled[1]);
    if (said.size() > kMostErrorBytes) said.erase(0, said.size() - kMostErrorBytes);
    if (call.on_tick) call.on_tick();
  }
  return said;
}

// skopeo's last line has the form: time="..." level=fatal msg="CAUSE".
std::string cause_in(std::string said, const std::string& program) {
  if (said.starts_with("bwrap: execvp")) return program + " is not installed";
  boost::trim(said);
  said.erase(0, said.rfind('\n') + 1);
  constexpr std::string_view kLabel = " msg=\"";
  if (const std::size_t label = said.find(kLabel); label != std::string::npos && said.ends_with('"')) {
    said.pop_back();
    said.erase(0, label + kLabel.size());
    boost::replace_all(said, "\\\"", "\"");
  }
  // skopeo begins so whatever went wrong, even with a name that is right.
  if (const std::size_t end = said.find("\": ");
      said.starts_with("Error parsing image name") && end != std::string::npos)
    said.erase(0, end + 3);
  return said.empty() ? program + " failed" : said;
}

int wait_for(pid_t pid) {
  int status = 0;
  checked(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "waitpid");
  return status;
}

}  // namespace

void run_host_program(const HostProgram& call) {
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  const pid_t pid = start(call, output.write.get(), errors.write.get());
  output.write.reset();
  errors.write.reset();
  std::string said;
  try {
    said = follow(call, output.read, errors.read);
  } catch (...) {
    ::kill(pid, SIGKILL);
    follow({}, output.read, errors.read);  // The program ends a moment after bubblewrap, and may write until then.
    wait_for(pid);
    throw;
  }
  if (wait_for(pid) != 0) throw std::runtime_error(call.failure + ": " + cause_in(said, call.words.front()));
}

}  // namespace sandfleet
