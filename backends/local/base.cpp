#include "backends/local/base.hpp"

#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "async/into.hpp"
#include "async/sleep.hpp"
#include "backends/local/base_command.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"

namespace sandfleet {

using Descriptor = asio::posix::stream_descriptor;

struct Base::State {
  State(LocalHost& local_host, Template template_spec) : host(local_host), spec(std::move(template_spec)) {}

  static Task<> live(std::shared_ptr<State> self, std::function<void()> on_gone) {
    try {
      co_await self->launch_process();
      spawn(self->host.executor, await_greeting(self));
      co_await self->await_exit();
    } catch (const std::exception& error) {
      self->failure.cause = error.what();
    }
    if (self->is_ready && !self->is_dropped) spdlog::warn("template {}: {}", self->spec.name, self->failure.cause);
    self->has_ended = true;
    self->changed.notify();
    self->deadline.reset();
    on_gone();
  }

  Task<> launch_process() {
    // Pipes, as a zygote's children inherit what Python has learned of its standard streams.
    Pipe printed_pipe = make_pipe();
    SocketPair sockets = make_socket_pair(SOCK_SEQPACKET);
    std::function<void()> job = [&] {
      LaunchSpec launch_spec{.cgroup_files = host.cgroups.bases().open_member_files(), .user = host.user};
      launch_spec.descriptors.push_back(make_pipe().read);
      launch_spec.descriptors.emplace_back(checked(::fcntl(printed_pipe.write.get(), F_DUPFD_CLOEXEC, 0), "fcntl"));
      launch_spec.descriptors.push_back(std::move(printed_pipe.write));
      launch_spec.descriptors.push_back(std::move(sockets.theirs));
      for (const std::string& folder : {spec.root, spec.packages}) {
        if (!folder.empty()) ::flock(folders_in_use.emplace_back(open_file(folder, O_RDONLY)).get(), LOCK_SH | LOCK_NB);
      }
      add_base_command(launch_spec, spec, host.homes);
      pidfd = launch(std::move(launch_spec));
    };
    co_await host.workers.run(std::move(job));
    control.assign(sockets.ours.release());
    output.assign(printed_pipe.read.release());
    process.assign(pidfd.release());
    kill_after(is_dropped ? Duration(0) : spec.start_timeout);
  }

  static Task<> await_greeting(std::shared_ptr<State> self) {
    char greeting = 0;
    boost::system::error_code error;
    co_await self->control.async_read_some(asio::buffer(&greeting, 1), into(error));
    if (error || self->is_dropped) co_return;
    self->is_ready = true;
    self->deadline.reset();
    self->changed.notify();
  }

  Task<> await_exit() {
    constexpr std::size_t kKeptBytes = 2000;
    std::string printed;
    std::array<char, 1024> chunk{};
    for (boost::system::error_code error; !error;) {
      const std::size_t size = co_await output.async_read_some(asio::buffer(chunk), into(error));
      printed.append(chunk.data(), size);
      if (printed.size() > kKeptBytes) printed.erase(0, printed.size() - kKeptBytes);
    }
    boost::algorithm::trim(printed);
    co_await process.async_wait(Descriptor::wait_read, asio::use_awaitable);
    siginfo_t exit{};
    checked(::waitid(P_PIDFD, process.native_handle(), &exit, WEXITED), "waitid");

    if (exit.si_code == CLD_EXITED && exit.si_status == kExitModuleMissing) {
      failure = {printed, /*is_unavailable=*/true};
    } else if (was_killed) {
      failure.cause = fmt::format("the base was not ready within start_timeout_s. {}", printed);
    } else {
      failure.cause = printed.empty() ? fmt::format("the base ended with status {}", exit.si_status) : printed;
    }
  }

  void kill_after(Duration delay) {
    deadline = host.clock.after(delay, [this] {
      was_killed = true;
      kill_through_pidfd(process.native_handle());
    });
  }

  LocalHost& host;
  Template spec;
  std::vector<UniqueFd> folders_in_use;  // Locked, so that `template` leaves them until the last sandbox has ended.
  UniqueFd pidfd;                        // Until the event loop takes it.
  Descriptor process{host.executor};
  Descriptor control{host.executor};
  Descriptor output{host.executor};
  std::unique_ptr<Alarm> deadline;
  Condition changed;
  StartFailure failure;
  bool is_ready = false;
  bool is_dropped = false;
  bool was_killed = false;
  bool has_ended = false;
};

Base::Base(LocalHost& host, const Template& spec, std::function<void()> on_gone)
    : state_(std::make_shared<State>(host, spec)) {
  spawn(host.executor, State::live(state_, std::move(on_gone)));
}

// A spawner exits when its socket closes, and bubblewrap reaps it. Killing bubblewrap leaves that to init.
Base::~Base() {
  state_->is_dropped = true;
  if (state_->has_ended || !state_->process.is_open()) return;
  ::shutdown(state_->control.native_handle(), SHUT_RDWR);
  state_->kill_after(std::chrono::seconds(state_->is_ready ? 2 : 0));
}

bool Base::is_ready() const { return state_->is_ready && !state_->has_ended; }

bool Base::has_ended() const { return state_->has_ended; }

Task<OrStartFailure<void>> Base::await_ready(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { state_->changed.notify(); });
  while (!state_->is_ready && !state_->has_ended && !stop.stop_requested()) co_await state_->changed.wait();
  if (is_ready()) co_return OrStartFailure<void>();
  co_return tl::make_unexpected(state_->failure);
}

Task<> Base::request_sandbox(SpawnRequest request, std::span<const int> descriptors, std::stop_token stop) {
  const auto message = std::as_bytes(std::span(&request, 1));
  while (send_with_descriptors(state_->control.native_handle(), message, descriptors, MSG_DONTWAIT) < 0) {
    if (errno != EAGAIN || stop.stop_requested()) checked(-1, "asking the base for a sandbox");
    // Hundreds of requests are ahead of this one.
    co_await sleep(state_->host.clock, std::chrono::milliseconds(50));
  }
}

}  // namespace sandfleet
