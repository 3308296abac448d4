#include "worker/bases/base.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "async/into.hpp"
#include "async/sleep.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "worker/bases/base_command.hpp"

namespace sandfleet {

using Descriptor = asio::posix::stream_descriptor;

// Shared with the coroutines that watch the process, which outlive the Base.
struct Base::State {
  State(Machine& host, Template template_spec, const std::string& cgroup_name, BaseEvents listeners)
      : machine(host),
        spec(std::move(template_spec)),
        cgroup(machine.cgroups.bases().path().child(cgroup_name)),
        events(std::move(listeners)),
        identity{.user = machine.user, .daemon = machine.daemon} {}

  static Task<> live(std::shared_ptr<State> self) {
    try {
      co_await self->launch_process();
      spawn(self->machine.executor, await_greeting(self));
      spawn(self->machine.executor, kill_strays(self));
      co_await self->await_exit();
    } catch (const std::exception& error) {
      self->failure.cause = error.what();
    }
    if (self->is_ready && !self->is_dropped) spdlog::warn("template {}: {}", self->spec.name, self->failure.cause);
    self->has_ended = true;
    self->changed.notify();
    self->deadline.reset();
    co_await self->remove_cgroup();
    std::shared_ptr<const TemplateRoot> root = std::move(self->identity.root);
    std::function<void()> unmount = [&root] { root.reset(); };
    if (root) co_await self->machine.slow_threads.run(std::move(unmount));
    self->events.gone();
  }

  // Retries, because bubblewrap's child outlives a killed bubblewrap for a moment.
  Task<> remove_cgroup() {
    constexpr Duration kLongestPause = std::chrono::seconds(4);
    bool is_gone = false;
    const std::function<void()> job = [&] { is_gone = cgroup.try_remove(); };
    for (Duration pause = std::chrono::milliseconds(1); pause < kLongestPause; pause *= 2) {
      co_await machine.threads.run(job);
      if (is_gone) co_return;
      co_await sleep(machine.clock, pause);
    }
    spdlog::warn("the cgroup {} is still in use", cgroup.path().memory);
  }

  Task<> launch_process() {
    // The standard streams are pipes, as in a sandbox, because a zygote's forks inherit what Python has learned about
    // its streams.
    Pipe printed_pipe = make_pipe();
    SocketPair sockets = make_socket_pair(SOCK_SEQPACKET);
    std::function<void()> settle = [&] { settle_identity(identity, machine, spec); };
    co_await machine.slow_threads.run(std::move(settle));
    std::function<void()> job = [&] {
      cgroup.create();
      LaunchSpec launch_spec{.cgroup_files = cgroup.open_member_files(), .user = identity.user};
      launch_spec.descriptors.push_back(make_pipe().read);
      launch_spec.descriptors.push_back(copy_descriptor(printed_pipe.write.get()));
      launch_spec.descriptors.push_back(std::move(printed_pipe.write));
      launch_spec.descriptors.push_back(std::move(sockets.theirs));
      add_base_command(launch_spec, spec, identity, machine.mounts);
      pidfd = launch(std::move(launch_spec));
    };
    co_await machine.threads.run(std::move(job));
    machine.note_lack(spec.name, identity.lack);
    control.assign(sockets.ours.release());
    output.assign(printed_pipe.read.release());
    process.assign(pidfd.release());
    kill_after(is_dropped ? Duration(0) : spec.start_timeout);
  }

  static Task<> await_greeting(std::shared_ptr<State> self) {
    char greeting = 0;
    boost::system::error_code error;
    co_await self->control.async_read_some(asio::buffer(&greeting, 1), into(error));
    if (error) co_return;
    const std::optional<std::int64_t> bytes = co_await self->measure();
    if (!bytes || self->is_dropped || self->has_ended) co_return;
    self->is_ready = true;
    self->memory_bytes = *bytes;
    self->deadline.reset();
    self->events.ready(*bytes);
    self->changed.notify();
  }

  // Returns the base's memory without the page cache, which the kernel can take back and charges to whichever base read
  // a file first. Returns nothing if the base has ended meanwhile, and its cgroup is gone.
  Task<std::optional<std::int64_t>> measure() {
    std::optional<std::int64_t> bytes;
    std::function<void()> job = [&] { bytes = cgroup.held_bytes(); };
    try {
      co_await machine.threads.run(std::move(job));
    } catch (const std::system_error& error) {
      if (!has_ended) spdlog::warn("template {}: cannot measure its base: {}", spec.name, error.what());
    }
    co_return bytes;
  }

  // Kills bubblewrap's process group once bubblewrap has exited. Its child arranges to die with it only some way into
  // the start, and would wait for ever if bubblewrap were killed earlier. The group's id cannot be reused until
  // bubblewrap is reaped.
  static Task<> kill_strays(std::shared_ptr<State> self) {
    boost::system::error_code error;
    co_await self->process.async_wait(Descriptor::wait_read, into(error));
    siginfo_t exit{};
    const bool is_unreaped = ::waitid(P_PIDFD, self->process.native_handle(), &exit, WEXITED | WNOWAIT | WNOHANG) == 0;
    if (is_unreaped && exit.si_pid > 1) ::kill(-exit.si_pid, SIGKILL);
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
    deadline = machine.clock.after(delay, [this] {
      was_killed = true;
      kill_through_pidfd(process.native_handle());
    });
  }

  Machine& machine;
  Template spec;
  Cgroup cgroup;  // Each base has its own cgroup, so that its memory can be measured.
  BaseEvents events;
  BaseIdentity identity;
  UniqueFd pidfd;  // Held here until `process` takes it over.
  Descriptor process{machine.executor};
  Descriptor control{machine.executor};
  Descriptor output{machine.executor};
  std::unique_ptr<Alarm> deadline;
  Condition changed;
  StartFailure failure;
  std::int64_t memory_bytes = 0;
  bool is_ready = false;
  bool is_dropped = false;
  bool was_killed = false;
  bool has_ended = false;
};

Base::Base(Machine& machine, const Template& spec, const std::string& cgroup_name, BaseEvents events)
    : state_(std::make_shared<State>(machine, spec, cgroup_name, std::move(events))) {
  spawn(machine.executor, State::live(state_));
}

// Closing the socket makes the spawner exit, and bubblewrap then reaps it. Killing bubblewrap is only the fallback, as
// that leaves the reaping to init.
Base::~Base() {
  state_->is_dropped = true;
  if (state_->has_ended || !state_->process.is_open()) return;
  ::shutdown(state_->control.native_handle(), SHUT_RDWR);
  state_->kill_after(std::chrono::seconds(state_->is_ready ? 2 : 0));
}

const Template& Base::spec() const { return state_->spec; }

const BaseIdentity& Base::identity() const { return state_->identity; }

bool Base::is_ready() const { return state_->is_ready; }

int Base::pidfd() const { return state_->process.native_handle(); }

std::int64_t Base::memory_bytes() const { return state_->memory_bytes; }

bool Base::takes_requests() const {
  pollfd hang_up{.fd = state_->control.native_handle()};  // With no events, poll reports only a hang-up.
  return state_->is_ready && ::poll(&hang_up, 1, 0) == 0;
}

Task<OrStartFailure<void>> Base::await_ready(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { state_->changed.notify(); });
  while (!state_->is_ready && !state_->has_ended && !stop.stop_requested()) co_await state_->changed.wait();
  if (state_->is_ready && !state_->has_ended) co_return OrStartFailure<void>();
  co_return tl::make_unexpected(state_->failure);
}

Task<> Base::request_sandbox(SpawnRequest request, std::span<const int> descriptors, std::stop_token stop) {
  const auto message = std::as_bytes(std::span(&request, 1));
  while (send_with_descriptors(state_->control.native_handle(), message, descriptors, MSG_DONTWAIT) < 0) {
    if (errno != EAGAIN || stop.stop_requested()) checked(-1, "asking the base for a sandbox");
    // The socket is full, so hundreds of requests are ahead of this one.
    co_await sleep(state_->machine.clock, std::chrono::milliseconds(50));
  }
}

}  // namespace sandfleet
