#include "backends/channel/guest_process.hpp"

#include <algorithm>
#include <cstdint>

#include "backends/channel/failure.hpp"
#include "backends/time_limit.hpp"
#include "core/outcome.hpp"

namespace sandfleet {
namespace {

// A process, as one stream of the channel.
class GuestProcess : public Process {
 public:
  explicit GuestProcess(const ProcessRoute& route)
      : stream_(route.channel), is_channel_private_(route.is_channel_private) {}

  void start(const ProcessSpec& spec) {
    if (spec.command && !spec.command->note.empty())
      stream_.send(FrameType::note, PayloadWriter().number(1).text(spec.command->note).bytes());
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
      payload.text(spec.command->folder).number(size.columns).number(size.rows).text(spec.command->user);
    }
    stream_.send(spec.command ? FrameType::command : FrameType::start, payload.bytes());
  }

  void ask_to_adopt() { stream_.send(FrameType::adopt); }

  // Returns all but the process itself, or nothing if the guest had no process left to give.
  Task<std::optional<AdoptedProcess>> await_adoption() {
    const std::optional<Channel::Message> message = co_await stream_.receive();
    if (!message || message->type != FrameType::started) co_return std::nullopt;
    note_start();
    PayloadReader state(message->payload);
    AdoptedProcess adopted{.pid = static_cast<int>(state.number() & 0x7fff'ffff)};
    adopted.dropped_bytes = static_cast<std::int64_t>(std::min<std::uint64_t>(state.wide_number(), INT64_MAX / 2));
    adopted.is_input_closed = state.number() != 0;
    adopted.note = state.text();
    adopted.has_exited = state.number() != 0;
    co_return adopted;
  }

  void set_note(std::string_view note) override {
    stream_.send_now(FrameType::note, PayloadWriter().number(0).text(note).bytes());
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
    if (rejected->cause.starts_with("user: ")) throw Refused(RefusalCode::invalid_field, kNoSuchUser);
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
  explicit RemoteGuestProcess(const ProcessRoute& route) : GuestProcess(route), stall_watch_(route.stall_watch) {}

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

std::unique_ptr<GuestProcess> open_process(const ProcessRoute& route) {
  if (route.stall_watch) return std::make_unique<RemoteGuestProcess>(route);
  return std::make_unique<GuestProcess>(route);
}

}  // namespace

std::unique_ptr<Process> start_guest_process(const ProcessRoute& route, const ProcessSpec& spec) {
  std::unique_ptr<GuestProcess> process = open_process(route);
  process->start(spec);
  return process;
}

Task<std::vector<AdoptedProcess>> adopt_guest_processes(ProcessRoute route, std::size_t count) {
  std::vector<std::unique_ptr<GuestProcess>> asked;
  while (asked.size() < count) asked.emplace_back(open_process(route))->ask_to_adopt();
  std::vector<AdoptedProcess> all;
  for (std::unique_ptr<GuestProcess>& process : asked) {
    std::optional<AdoptedProcess> adopted = co_await process->await_adoption();
    if (adopted) all.emplace_back(std::move(*adopted)).process = std::move(process);
  }
  co_return all;
}

}  // namespace sandfleet
