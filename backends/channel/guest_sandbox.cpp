#include "backends/channel/guest_sandbox.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/this_coro.hpp>
#include <charconv>
#include <utility>

#include "backends/channel/egress.hpp"
#include "backends/channel/failure.hpp"
#include "backends/channel/guest_files.hpp"
#include "backends/channel/stall_watch.hpp"
#include "core/bytes.hpp"
#include "core/outcome.hpp"

namespace sandfleet {
namespace {

// A process, as one stream of the channel.
class GuestProcess : public Process {
 public:
  GuestProcess(std::shared_ptr<Channel> channel, const ProcessSpec& spec, bool is_channel_private)
      : stream_(std::move(channel)), is_channel_private_(is_channel_private) {
    for (const InputFile& file : spec.files) {
      stream_.send(FrameType::put_file, PayloadWriter().number(file.executable ? 0755 : 0644).text(file.path).bytes());
      // Copying a run's files would hold up the event loop. This is why a spec with files must outlive its process.
      stream_.send_borrowed_data(file.content);
    }
    std::vector<std::string> variables;
    for (const auto& [name, value] : spec.env) variables.emplace_back(name).append("=").append(value);
    PayloadWriter payload;
    payload.number(spec.is_template_command ? 1 : 0).list(spec.argv).list(variables);
    if (spec.command) {
      const TerminalSize size = spec.command->terminal.value_or(TerminalSize{0, 0});
      payload.text(spec.command->folder).number(size.columns).number(size.rows);
    }
    stream_.send(spec.command ? FrameType::command : FrameType::start, payload.bytes());
  }

  void write_input(std::string_view bytes) override { stream_.send_data(bytes); }
  void close_input() override { stream_.send(FrameType::end); }
  void signal(int number) override { stream_.send_now(FrameType::signal, PayloadWriter().number(number).bytes()); }

  void resize(TerminalSize size) override {
    stream_.send_now(FrameType::resize, PayloadWriter().number(size.columns).number(size.rows).bytes());
  }

  [[nodiscard]] std::size_t queued_input_bytes() const override { return stream_.unsent_bytes(); }
  Task<> await_input_taken(std::stop_token stop) override { co_await stream_.await_sent(std::move(stop)); }

  Task<int> await_pid() override {
    std::optional<Channel::Message> message = co_await stream_.receive();
    if (message && message->type == FrameType::started && message->payload.size() == 4) note_start();
    if (has_started_) co_return static_cast<int>(PayloadReader(message->payload).number() & 0x7fff'ffff);
    const ProcessEvent end = message ? to_event(std::move(*message)) : SandboxLost();
    const auto* rejected = std::get_if<FilesRejected>(&end);
    if (rejected == nullptr) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
    if (!rejected->cause.starts_with("/dev/ptmx")) throw Refused(RefusalCode::invalid_field, "cwd: " + rejected->cause);
    throw Refused(RefusalCode::limit_reached, "no terminal is free (the template's max_terminals)");
  }

  Task<ProcessEvent> next_event() override {
    for (;;) {
      std::optional<Channel::Message> message = co_await stream_.receive();
      if (!message) co_return SandboxLost{has_started_ || stream_.may_have_lost_frames()};
      if (message->type == FrameType::failed && has_started_ && !is_channel_private_) co_return SandboxLost();
      if (message->type != FrameType::started) co_return to_event(std::move(*message));
      note_start();
    }
  }

 protected:
  virtual void note_start() { has_started_ = true; }

 private:
  static ProcessEvent to_event(Channel::Message message) try {
    switch (message.type) {
      case FrameType::data:
        return Output{OutputStream::out, std::move(message.payload)};
      case FrameType::error_data:
        return Output{OutputStream::err, std::move(message.payload)};
      case FrameType::exited: {
        const std::uint32_t code = PayloadReader(message.payload).number();
        return Exited{static_cast<int>(code & 0xff), (code & kSignalled) != 0};
      }
      case FrameType::failed: {
        Failure failure = Failure::parse(message.payload);
        if (failure.kind == GuestFailure::file) return FilesRejected{std::move(failure.cause)};
        return SandboxLost{.may_have_started = false};
      }
      default:
        return SandboxLost{};
    }
  } catch (const ProtocolError&) {
    return SandboxLost{};
  }

  Channel::Stream stream_;
  bool is_channel_private_;
  bool has_started_ = false;
};

// A process whose channel can stall, so that a StallWatch keeps its time limits.
class RemoteGuestProcess final : public GuestProcess, public RemoteTimer {
 public:
  RemoteGuestProcess(std::shared_ptr<Channel> channel, const ProcessSpec& spec, bool is_channel_private,
                     std::shared_ptr<StallWatch> stall_watch)
      : GuestProcess(std::move(channel), spec, is_channel_private), stall_watch_(std::move(stall_watch)) {}

  Task<int> await_pid() override {
    const TimeLimit checks = stall_watch_->check_answers();
    co_return co_await GuestProcess::await_pid();
  }

  TimeLimit limit_time(Duration time, std::function<void()> expired) override {
    return stall_watch_->limit_time(start_time_, time, std::move(expired));
  }

 private:
  void note_start() override {
    GuestProcess::note_start();
    *start_time_ = stall_watch_->clock().now();
  }

  std::shared_ptr<StallWatch> stall_watch_;
  StallWatch::StartTime start_time_ = std::make_shared<std::optional<Instant>>();
};

// A sandbox, as a channel to its guest and a driver for everything that is done from outside.
class GuestSandbox final : public Sandbox {
 public:
  GuestSandbox(const Executor& executor, UniqueFd channel, std::unique_ptr<SandboxDriver> driver)
      : channel_(std::make_shared<Channel>(asio::posix::stream_descriptor(executor, channel.release()))),
        driver_(std::move(driver)) {
    if (Clock* clock = driver_->clock_if_remote())
      stall_watch_ = std::make_shared<StallWatch>(executor, *clock, channel_);
    spawn(executor, serve());
  }

  // Throws the cause if the guest does not become ready.
  Task<> await_ready() {
    Channel::Stream greeting(channel_);
    const std::optional<Channel::Message> message = co_await greeting.receive();
    if (message && message->type == FrameType::failed) throw std::runtime_error(Failure::parse(message->payload).cause);
    if (message && message->type == FrameType::ready) idle_bytes_ = co_await driver_->finish_start();
    if (!idle_bytes_ || has_ended_) throw std::runtime_error("the sandbox ended before it was ready");
  }

  void open_egress(const Executor& executor, const std::vector<std::string>& network) {
    egress_ = std::make_unique<Egress>(executor, channel_, network);
  }

  void on_denial(const std::function<void(Denial)>& denied) override {
    if (egress_) egress_->on_denial(denied);
  }

  std::unique_ptr<Process> start(const ProcessSpec& spec) override {
    if (stall_watch_)
      return std::make_unique<RemoteGuestProcess>(channel_, spec, driver_->is_channel_private(), stall_watch_);
    return std::make_unique<GuestProcess>(channel_, spec, driver_->is_channel_private());
  }

  Task<tl::expected<std::string, std::string>> read_file(std::string path, std::size_t most_bytes) override {
    Channel::Stream stream(channel_);
    stream.send(FrameType::get_file, PayloadWriter().number(static_cast<std::uint32_t>(most_bytes)).text(path).bytes());
    std::string content;
    try {
      while (const std::optional<Channel::Message> message = co_await stream.receive()) {
        if (message->type == FrameType::end) co_return content;
        if (message->type == FrameType::failed) co_return tl::make_unexpected(Failure::parse(message->payload).cause);
        // Reserve once, since growing a large string would copy it. Reserved pages take no memory until they are
        // written.
        if (std::cmp_greater(content.size(), kMiB)) content.reserve(most_bytes);
        content += message->payload;
        if (content.size() > most_bytes) throw ProtocolError("more data than was asked for");
      }
    } catch (const ProtocolError&) {
      kill();
    }
    co_return tl::make_unexpected("the sandbox has ended");
  }

  Task<int> out_of_memory_kills(bool is_suspected) override {
    constexpr std::string_view kCount = "\noom_kill ";
    const std::vector<std::string> paths = driver_->memory_event_files();
    for (std::size_t next = 0; is_suspected && next < paths.size(); ++next) {
      const std::string events = (co_await read_file(paths[next], kKiB)).value_or("");
      if (const auto at = events.find(kCount); at != std::string::npos) {
        int kills = 0;
        std::from_chars(events.data() + at + kCount.size(), events.data() + events.size(), kills);
        co_return kills;
      }
    }
    co_return co_await driver_->out_of_memory_kills(is_suspected);
  }

  std::shared_ptr<Files> files() override { return make_guest_files(channel_, driver_->is_disk_full()); }
  [[nodiscard]] std::optional<Folders> moved_folders() const override { return driver_->moved_folders(); }
  [[nodiscard]] std::int64_t idle_bytes() const override { return idle_bytes_.value_or(0); }
  std::shared_ptr<UsageMonitor> make_monitor() override { return driver_->make_monitor(); }
  [[nodiscard]] bool was_killed_for_disk() const override { return driver_->was_killed_for_disk(); }

  void on_lost(std::function<void()> lost) override { lost_ = std::move(lost); }
  void kill() override { driver_->kill(); }

  Task<> set_frozen(bool is_frozen) override {
    if (stall_watch_) stall_watch_->set_frozen(is_frozen);
    return driver_->set_frozen(is_frozen);
  }

  Task<> destroy() override {
    kill();
    co_await driver_->set_frozen(false);  // On cgroup v1, a frozen process dies only once thawed.
    if (egress_) co_await egress_->close();
    while (!has_ended_) co_await ended_.wait();
    co_await driver_->remove();
  }

 private:
  // Serves the channel until it ends. Reports the loss only after `await_end`, when the processes should be gone.
  Task<> serve() {
    try {
      co_await channel_->serve();
    } catch (const ProtocolError& error) {
      spdlog::warn("killing a sandbox whose guest broke the protocol: {}", error.what());
    }
    kill();
    co_await driver_->await_end();
    channel_->close(driver_->may_have_lost_answers());
    has_ended_ = true;
    ended_.notify();
    if (lost_) lost_();
  }

  std::shared_ptr<Channel> channel_;
  std::unique_ptr<SandboxDriver> driver_;
  std::unique_ptr<Egress> egress_;
  std::shared_ptr<StallWatch> stall_watch_;  // Only for a remote sandbox.
  std::optional<std::int64_t> idle_bytes_;
  std::function<void()> lost_;
  bool has_ended_ = false;
  Condition ended_;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> build_and_connect(Task<UniqueFd> build,
                                                                 std::unique_ptr<SandboxDriver> driver,
                                                                 const Template& spec, std::stop_token stop) {
  UniqueFd channel;
  StartFailure failure;
  try {
    channel = co_await std::move(build);
  } catch (const std::exception& error) {
    failure.cause = error.what();
  }
  if (channel) co_return co_await connect_guest(std::move(channel), std::move(driver), spec, stop);
  co_await driver->remove();
  co_return tl::make_unexpected(std::move(failure));
}

Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect_guest(UniqueFd channel, std::unique_ptr<SandboxDriver> driver,
                                                             const Template& spec, std::stop_token stop) {
  const Executor executor = co_await asio::this_coro::executor;
  auto sandbox = std::make_unique<GuestSandbox>(executor, std::move(channel), std::move(driver));
  StartFailure failure;
  try {
    const std::stop_callback on_stop(stop, [&sandbox] { sandbox->kill(); });
    co_await sandbox->await_ready();
    if (spec.has_proxy()) sandbox->open_egress(executor, spec.network);
    co_return std::move(sandbox);
  } catch (const std::exception& error) {
    failure.cause = error.what();
  }
  if (co_await sandbox->out_of_memory_kills(/*is_suspected=*/false) > 0)
    failure.cause = "it ran out of memory while starting: raise memory_mib";
  co_await sandbox->destroy();
  co_return tl::make_unexpected(std::move(failure));
}

}  // namespace sandfleet
