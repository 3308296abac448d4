#include "guest/supervisor.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "guest/file_streams.hpp"
#include "guest/process_stream.hpp"

namespace sandfleet {
namespace {

UniqueFd watch_child_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return UniqueFd(checked(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
}

void read_available(UniqueFd& pipe, std::string& text) {
  constexpr std::size_t kKeptBytes = 2000;
  std::array<char, 1024> chunk{};
  ssize_t size = 0;
  while ((size = ::read(pipe.get(), chunk.data(), chunk.size())) > 0) text.append(chunk.data(), size);
  if (size == 0) pipe.reset();
  if (text.size() > kKeptBytes) text.erase(0, text.size() - kKeptBytes);
}

}  // namespace

Supervisor::Supervisor(GuestChannel& channel, std::optional<Child> standby)
    : channel_(channel), standby_(std::move(standby)), child_signals_(watch_child_signals()) {}

void Supervisor::run() {
  if (standby_ && !await_standby(*standby_)) return;
  if (!reap_children()) return;  // A child may have died before SIGCHLD was blocked.
  channel_.send(FrameType::ready, 0);

  PollSet poll;
  for (;;) {
    channel_.flush();
    poll.clear();
    poll.watch(channel_.fd(), POLLIN);
    poll.watch(child_signals_.get(), POLLIN);
    for (const auto& [id, stream] : streams_) stream->watch(poll);
    poll.wait();

    if (poll.is_ready(child_signals_.get()) && !reap_children()) return;
    if (poll.is_ready(channel_.fd())) {
      if (!channel_.receive()) return;
      while (const auto frame = channel_.next_frame()) dispatch(*frame);
    }
    std::erase_if(streams_, [&](const auto& entry) { return !entry.second->advance(poll); });
  }
}

// Waits until the standby is ready. Its output until then is used only to explain a failure, and never reaches a run.
bool Supervisor::await_standby(Child& standby) {
  std::string printed;
  PollSet poll;
  while (!poll.is_ready(standby.control.get())) {
    poll.clear();
    for (const int fd : {channel_.fd(), standby.control.get(), standby.output.get(), standby.error.get()}) {
      poll.watch(fd, POLLIN);
    }
    poll.wait();
    if (poll.is_ready(channel_.fd())) return false;  // The daemon sends nothing this early, so it has hung up.
    for (UniqueFd* pipe : {&standby.output, &standby.error}) {
      if (poll.is_ready(pipe->get())) read_available(*pipe, printed);
    }
  }
  char ready = 0;
  if (::read(standby.control.get(), &ready, 1) == 1) return true;
  read_available(standby.error, printed);
  channel_.send_failure(0, GuestFailure::standby_died, "the runtime ended while starting: " + printed);
  channel_.flush();
  return false;
}

bool Supervisor::reap_children() {
  signalfd_siginfo signal{};
  [[maybe_unused]] const ssize_t cleared = ::read(child_signals_.get(), &signal, sizeof signal);
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    if (standby_ && standby_->pid == pid) {
      if (!is_long_lived_) return false;
      standby_.reset();
    }
    const int code = WIFSIGNALED(status) ? static_cast<int>(kSignalled) + 128 + WTERMSIG(status) : WEXITSTATUS(status);
    for (const auto& [id, stream] : streams_) stream->child_exited(pid, code);
  }
  return true;
}

void Supervisor::dispatch(const Frame& frame) {
  if (frame.stream > last_stream_) {
    last_stream_ = frame.stream;
    is_long_lived_ = is_long_lived_ || frame.type == FrameType::command || frame.type == FrameType::write_file;
    std::unique_ptr<Stream> stream = open_file_stream(frame.type, channel_, frame.stream);
    streams_[frame.stream] =
        stream ? std::move(stream) : std::make_unique<ProcessStream>(channel_, frame.stream, standby_);
  }
  if (frame.type == FrameType::close) {
    streams_.erase(frame.stream);
  } else if (const auto found = streams_.find(frame.stream); found != streams_.end()) {
    found->second->handle(frame);
  }
}

}  // namespace sandfleet
