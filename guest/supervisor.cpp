#include "guest/supervisor.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "guest/file_streams.hpp"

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

Supervisor::Supervisor(GuestChannel& channel, ChannelSource* later_channels, std::optional<Child> standby,
                       InheritedNetwork network)
    : channel_(channel),
      later_channels_(later_channels),
      shared_{std::move(standby)},
      child_signals_(watch_child_signals()),
      network_(std::move(network.network)),
      network_failure_(std::move(network.failure)) {}

void Supervisor::run() {
  if (shared_.standby && !await_standby(*shared_.standby)) return;
  if (!reap_children()) return;  // A child may have died before SIGCHLD was blocked.
  send_ready(0);
  PollSet poll;
  for (;;) {
    channel_.flush();
    poll.clear();
    if (!channel_.is_open() && !wait_for_daemon(poll)) return;
    watch(poll);
    poll.wait();

    if (poll.is_ready(child_signals_.get()) && !reap_children()) return;
    if (poll.is_ready(channel_.fd())) {
      channel_.receive();
      while (const auto frame = channel_.next_frame()) dispatch(*frame);
    }
    if (network_) network_->advance(poll);
    std::erase_if(streams_, [&](const auto& entry) { return !entry.second->advance(poll); });
    std::erase_if(detached_, [&](const auto& stream) { return !stream->advance(poll); });
    if (!is_kept_) continue;
    if (auto ends = later_channels_->proceed(poll)) change_channel(std::move(*ends));
  }
}

void Supervisor::watch(PollSet& poll) const {
  poll.watch(channel_.fd(), POLLIN);
  poll.watch(channel_.blocked_fd(), POLLOUT);
  poll.watch(child_signals_.get(), POLLIN);
  if (is_kept_) later_channels_->watch(poll);
  if (network_) network_->watch(poll);
  for (const auto& [id, stream] : streams_) stream->watch(poll);
  for (const auto& stream : detached_) stream->watch(poll);
}

// Returns false if the sandbox must end, as no daemon can come any more.
bool Supervisor::wait_for_daemon(PollSet& poll) {
  if (!is_kept_) return false;
  detach_streams();
  if (longest_wait_.count() == 0) return true;
  const auto now = std::chrono::steady_clock::now();
  if (!give_up_at_) give_up_at_ = now + longest_wait_;
  poll.wake_within(*give_up_at_ - now);
  return now < *give_up_at_;
}

void Supervisor::detach_streams() {
  for (auto& [id, stream] : std::exchange(streams_, {})) {
    if (stream->detach()) detached_.push_back(std::move(stream));
  }
}

void Supervisor::change_channel(ChannelEnds ends) {
  detach_streams();
  channel_ = GuestChannel(std::move(ends));
  last_stream_ = 0;
  give_up_at_.reset();
  send_ready(static_cast<std::uint32_t>(std::ranges::count_if(detached_, &Stream::is_adoptable)));
}

void Supervisor::send_ready(std::uint32_t adoptable) {
  PayloadWriter payload;
  payload.number(adoptable);
  if (network_ || !network_failure_.empty()) payload.number(network_ ? 1 : 0).text(network_failure_);
  channel_.send(FrameType::ready, 0, payload.bytes());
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
    if (network_) network_->watch_while_starting(poll);
    poll.wait();
    if (network_) network_->advance_while_starting(poll);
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
    if (shared_.standby && shared_.standby->pid == pid) {
      if (!is_long_lived_) return false;
      shared_.standby.reset();
    }
    const int code = WIFSIGNALED(status) ? static_cast<int>(kSignalled) + 128 + WTERMSIG(status) : WEXITSTATUS(status);
    for (const auto& [id, stream] : streams_) stream->child_exited(pid, code);
    for (const auto& stream : detached_) stream->child_exited(pid, code);
  }
  return true;
}

void Supervisor::keep(const Frame& frame) try {
  PayloadReader payload(frame.payload);
  longest_wait_ = std::chrono::seconds(payload.number());
  const std::string secret = payload.text();
  is_long_lived_ = true;
  if (const std::string replaced_folder = payload.text(); !replaced_folder.empty()) {
    // A saved root may lack the folder, and have no room to make it. Its files must stay within reach.
    if (::chdir(replaced_folder.c_str()) < 0) checked(::chdir("/"), replaced_folder);
    // The waiting interpreter is still in the old folder.
    if (shared_.standby) ::kill(-std::exchange(shared_.standby, std::nullopt)->pid, SIGKILL);
  }
  if (later_channels_ != nullptr && !is_kept_) later_channels_->open(secret);
  is_kept_ = later_channels_ != nullptr;
  channel_.send(FrameType::end, frame.stream);
} catch (const std::system_error& error) {
  channel_.send_failure(frame.stream, GuestFailure::file, error.what());
}

// Returns null if the first frame has been answered already.
std::unique_ptr<Stream> Supervisor::open_stream(const Frame& first) {
  if (first.type == FrameType::keep) {
    keep(first);
    return nullptr;
  }
  if (first.type == FrameType::adopt) {
    const auto next = std::ranges::find_if(detached_, &Stream::is_adoptable);
    if (next == detached_.end()) {
      channel_.send(FrameType::end, first.stream);
      return nullptr;
    }
    std::unique_ptr<Stream> stream = std::move(*next);
    detached_.erase(next);
    return stream;
  }
  is_long_lived_ = is_long_lived_ || first.type == FrameType::command || first.type == FrameType::write_file;
  std::unique_ptr<Stream> stream = open_file_stream(first.type, channel_, first.stream);
  if (!stream && network_) stream = network_->open_stream(first.type, channel_, first.stream);
  return stream ? std::move(stream) : std::make_unique<ProcessStream>(channel_, first.stream, shared_);
}

void Supervisor::dispatch(const Frame& frame) {
  if (frame.stream > last_stream_) {
    last_stream_ = frame.stream;
    if (std::unique_ptr<Stream> stream = open_stream(frame)) streams_[frame.stream] = std::move(stream);
  }
  if (frame.type == FrameType::close) {
    streams_.erase(frame.stream);
  } else if (const auto found = streams_.find(frame.stream); found != streams_.end()) {
    found->second->handle(frame);
  }
}

}  // namespace sandfleet
