#include "services/sandboxes/context.hpp"

#include <fmt/core.h>

#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <csignal>

#include "async/offload.hpp"
#include "async/pacing.hpp"
#include "backends/paced_input.hpp"
#include "backends/time_limit.hpp"
#include "core/at_exit.hpp"
#include "core/json_text.hpp"
#include "core/start_variables.hpp"
#include "core/verbatim_json.hpp"
#include "guest/cell_signals.hpp"
#include "guest/layout.hpp"
#include "os/random.hpp"
#include "services/runs/output_capture.hpp"
#include "services/sandboxes/context_bash.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/process_notes.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kLongestMessageBytes = 16 * kMiB;
constexpr std::size_t kLongestShortMessageBytes = 256 * kKiB;  // A longer one must ask the cell's listener for room.
constexpr std::size_t kMostWaitingCells = 256;
constexpr Duration kInterruptEvery = std::chrono::seconds(1);
constexpr Duration kInterruptPatience = std::chrono::seconds(5);

std::string take_text(Json& message, const char* name) {
  Json& value = message[name];
  return value.is_string() ? std::move(value.get_ref<std::string&>()) : std::string();
}

bool runs_in_node(Language language) { return language == Language::javascript || language == Language::typescript; }

// A cell's interpreter outlives it, and so cannot be started with its variables.
void refuse_overlooked_variables(Language language, const Environment& of_cell, const Environment& of_sandbox,
                                 const Environment& of_template) {
  if (language == Language::bash) return;  // The variables are for the programs that the cell starts.
  const Runtime runtime = language == Language::python ? Runtime::python : Runtime::node;
  for (const auto& [name, value] : of_cell) {
    const Environment& at_start = of_sandbox.contains(name) ? of_sandbox : of_template;
    const bool is_set_already = at_start.contains(name) && at_start.at(name) == value;
    if (is_set_already || !needs_fresh_start(runtime, {}, name, value)) continue;
    throw Refused(RefusalCode::invalid_field,
                  fmt::format("env.{}: is read only when the interpreter starts, so give it to the sandbox", name));
  }
}

CellResult take_result(Json& message, std::size_t bytes) {
  CellResult result{.is_main = message["is_main"] == true, .bytes = bytes};
  Json& formats = message["formats"];
  for (const char* name : {"json", "data"}) {
    if (std::string text = take_text(formats, name); is_one_line_ascii_json(text))
      result.verbatim_formats[name] = std::move(text);
    formats.erase(name);
  }
  result.formats = std::move(formats.get_ref<Json::object_t&>());
  return result;
}

std::string cell_request(Language language, CodeCell cell, int count) {
  if (language != Language::bash)
    return to_text({{"code", std::move(cell.code)}, {"env", cell.env}, {"count", count}}) + "\n";
  return bash_cell_request(cell.code, cell.env);
}

std::string sync_request(Language language, std::string_view text) {
  return language == Language::bash ? bash_sync_request(text) : fmt::format("\n{{\"sync\":\"{}\"}}\n", text);
}

// One line from a kernel. Which of its fields are set depends on its type.
struct KernelMessage {
  std::string type;
  std::string text;
  std::optional<CellResult> result;
  CellError error;
  bool is_cut = false;
};

KernelMessage decode_message(const std::string& line) {
  OrRefusal<Json> parsed = parse_json(line);
  if (!parsed || !parsed->is_object())
    return {.type = "stderr", .text = "[a result was too deep or too large to pass on]\n"};
  Json& json = *parsed;
  KernelMessage message{.type = take_text(json, "type"),
                        .text = take_text(json, "text"),
                        .error = {take_text(json, "name"), take_text(json, "value"), take_text(json, "traceback")},
                        .is_cut = json["is_cut"] == true};
  if (message.type == "result" && json["formats"].is_object()) message.result = take_result(json, line.size());
  return message;
}

// Drops the output of a cell whose client went with an earlier daemon.
class AbsentClient final : public CellListener {
 public:
  explicit AbsentClient(std::string tenant) : tenant_(std::move(tenant)) {}

  [[nodiscard]] const std::string& tenant() const override { return tenant_; }
  void on_begin(int /*count*/) override {}
  Task<> make_room(std::size_t /*message_bytes*/) override { co_return; }
  Task<> on_output(Output /*output*/) override { co_return; }
  Task<> on_result(CellResult /*result*/) override { co_return; }

 private:
  std::string tenant_;
};

}  // namespace

Language language_named(std::string_view name) {
  if (boost::iequals(name, "python")) return Language::python;
  if (boost::iequals(name, "javascript") || boost::iequals(name, "js")) return Language::javascript;
  if (boost::iequals(name, "typescript") || boost::iequals(name, "ts")) return Language::typescript;
  if (boost::iequals(name, "bash")) return Language::bash;
  throw Refused(RefusalCode::unsupported,
                fmt::format("language: {} is not supported; there are: python, javascript, typescript, bash",
                            name.substr(0, 100)));
}

std::string_view name_of(Language language) {
  constexpr auto kNames = std::to_array<std::string_view>({"python", "javascript", "typescript", "bash"});
  return kNames.at(static_cast<std::size_t>(language));
}

struct Context::Kernel {
  void kill(std::string why) {
    if (why_killed.empty()) why_killed = std::move(why);
    process->set_note({});
    process->signal(SIGKILL);
  }

  // `deadline` is as in KernelNote.
  void write_note(std::optional<Duration> deadline) const {
    if (why_killed.empty()) process->set_note(encode_note(KernelNote{context, cells, deadline}));
  }

  // Reads on between cells, and drops that output. A server that a cell started would otherwise stall on its log.
  static Task<> pump(std::shared_ptr<Kernel> self) {
    for (;;) {
      ProcessEvent next = co_await self->process->next_event();
      const bool is_last = !std::holds_alternative<Output>(next);
      self->event = std::move(next);
      self->changed.notify();
      if (is_last) co_return;
      while (self->event && self->is_in_cell) co_await self->changed.wait();
      if (self->event) self->skip(std::get<Output>(*self->event));
      self->event.reset();
    }
  }

  Task<ProcessEvent> next_event() {
    while (!event) co_await changed.wait();
    changed.notify();
    co_return std::exchange(event, std::nullopt).value_or(SandboxLost());
  }

  void skip(const Output& output) {
    if (output.stream == OutputStream::err) return;
    const std::size_t end = output.bytes.rfind('\n');
    if (end != std::string::npos) {
      unread.clear();
      is_dropping_line = false;
    }
    if (!is_dropping_line) unread.append(output.bytes, end + 1);
    if (unread.size() > kLongestShortMessageBytes) drop_line();
  }

  void drop_line() {
    unread.clear();
    unread.shrink_to_fit();
    is_dropping_line = true;
  }

  std::unique_ptr<Process> process;
  std::string context;
  std::optional<ProcessEvent> event;
  Condition changed;
  bool is_in_cell = false;
  std::string unread;  // The beginning of a message.
  bool is_dropping_line = false;
  int cells = 0;
  std::string why_killed;
};

// One cell's turn with the kernel.
class Context::Execution {
 public:
  Execution(LongLivedSandbox& sandbox, Language language, std::shared_ptr<Kernel> kernel, CellListener& listener)
      : sandbox_(sandbox),
        language_(language),
        kernel_(std::move(kernel)),
        listener_(listener),
        repeat_alarm_(sandbox.clock().make_alarm([this] { repeat_interrupt(); })) {}

  void interrupt(RunStatus why) {
    if (interruption_) return;
    interruption_ = why;
    repeat_interrupt();
    if (!sandbox_.has_processes()) return;
    kill_deadline_ = limit_time(*kernel_->process, sandbox_.program_clock(), kInterruptPatience,
                                [this] { kernel_->kill("the cell did not stop when it was interrupted"); });
  }

  Task<CellEnd> run(CodeCell cell, Duration deadline) {
    deadline_ = deadline;
    if (kernel_->cells == 0) {
      co_await kernel_->process->await_pid();
      spawn(sandbox_.executor(), Kernel::pump(kernel_));
    }
    std::string request;
    std::function<void()> write = [this, &cell, &request, count = kernel_->cells + 1] {
      request = cell_request(language_, std::move(cell), count);
    };
    co_await offload(listener_.tenant(), cell.code.size(), std::move(write));
    kernel_->is_in_cell = true;
    listener_.on_begin(++kernel_->cells);
    // A new kernel gets its note only once it has read its first request, which it could not skip if that were cut
    // short.
    if (kernel_->cells > 1) kernel_->write_note(deadline_);
    kernel_->process->signal(kBeginCell);
    co_await write_input_in_turns(*kernel_->process, request);
    std::string().swap(request);
    co_return co_await await_end();
  }

  // Waits until an adopted kernel has no cell running, and has sent everything for the earlier daemon.
  Task<CellEnd> synchronize() {
    awaited_sync_ = random_hex(16);
    has_begun_ = kernel_->is_in_cell = true;
    kernel_->process->write_input(sync_request(language_, awaited_sync_));
    spawn(sandbox_.executor(), Kernel::pump(kernel_));
    return await_end();
  }

 private:
  Task<CellEnd> await_end() {
    while (awaited_ends_ > 0) {
      is_awaiting_kernel_ = true;
      ProcessEvent event = co_await kernel_->next_event();
      is_awaiting_kernel_ = false;
      auto* output = std::get_if<Output>(&event);
      if (output == nullptr) {
        end_ = co_await describe_loss(std::move(event));
        break;
      }
      if (language_ == Language::bash) {
        co_await read_bash_stream(std::move(*output));
      } else if (output->stream == OutputStream::err) {
        co_await pass_on(OutputStream::err, raw_output_.add(OutputStream::err, output->bytes));
      } else {
        co_await read_messages(std::move(output->bytes));
      }
    }
    auto unfinished_characters = raw_output_.finish();
    co_await pass_on(OutputStream::out, std::move(unfinished_characters.front().tail));
    co_await pass_on(OutputStream::err, std::move(unfinished_characters.back().tail));
    // A cell can end well although its processes were interrupted, as it does in Python's os.system.
    if (!end_.error && was_interrupted_at_work_ && interruption_ == RunStatus::timeout)
      end_.error = CellError{"TimeoutError", "the cell passed its time limit, and its processes were interrupted"};
    if (end_.error && !end_.has_lost_context) end_.status = interruption_.value_or(RunStatus::error);
    kernel_->write_note(std::nullopt);
    co_return std::move(end_);
  }

  // A cell may catch an interrupt, or be in code that does not see one.
  void repeat_interrupt() {
    repeat_alarm_->set(sandbox_.clock().now() + kInterruptEvery);
    if (has_begun_ && !sandbox_.is_paused() && !sandbox_.is_stalled()) send_interrupt();
  }

  void send_interrupt() {
    // While its output waits for a slow client, the cell may have ended already.
    was_interrupted_at_work_ = was_interrupted_at_work_ || is_awaiting_kernel_;
    if (runs_in_node(language_)) {
      kernel_->process->write_input("{\"interrupt\":true}\n");
    } else {
      kernel_->process->signal(kInterruptMainThread);
    }
    kernel_->process->signal(kInterruptCellProcesses);
  }

  Task<> pass_on(OutputStream stream, std::string text) {
    Output output{stream, std::move(text)};
    if (!output.bytes.empty()) co_await listener_.on_output(std::move(output));
  }

  Task<> read_bash_stream(Output output) {
    std::vector<BashStream::Piece> pieces = bash_streams_.at(static_cast<std::size_t>(output.stream)).add(output.bytes);
    Pacer pacer;
    for (BashStream::Piece& piece : pieces) {
      if (pacer.is_due_after(piece.text.size())) co_await next_turn();
      if (piece.is_message) {
        co_await read_message(std::move(piece.text));
      } else if (has_begun_ || output.stream == OutputStream::err) {
        co_await pass_on(output.stream, raw_output_.add(output.stream, piece.text));
      }
    }
  }

  Task<> read_messages(std::string bytes) {
    std::string& unread = kernel_->unread;
    Pacer pacer;
    for (std::size_t start = 0; start < bytes.size();) {
      const std::size_t end = std::min(bytes.find('\n', start), bytes.size());
      if (start > 0 && pacer.is_due_after(end - start)) co_await next_turn();
      if (!kernel_->is_dropping_line) unread.append(bytes, start, end - start);
      start = end + 1;
      if (end == bytes.size() || std::exchange(kernel_->is_dropping_line, false)) continue;
      const bool is_long = unread.size() > kLongestShortMessageBytes;
      co_await read_message(std::exchange(unread, {}));
      if (is_long) co_await listener_.make_room(0);
    }
    if (unread.size() > kLongestMessageBytes) {
      kernel_->drop_line();
      kernel_->kill("it gave a result of more than 16 MiB");
    } else if (unread.size() > kLongestShortMessageBytes) {
      // Growing would copy the message. The pages that are set aside take no memory until they are written.
      unread.reserve(kLongestMessageBytes + kLongestShortMessageBytes);
      co_await listener_.make_room(unread.size());
    }
  }

  Task<> read_message(std::string line) {
    KernelMessage message;
    std::function<void()> decode = [&] { message = decode_message(std::exchange(line, {})); };
    co_await offload(listener_.tenant(), line.size(), std::move(decode));
    const std::string& type = message.type;
    // Output that comes before `begun` is from what an earlier cell left running.
    if (!has_begun_ && (type == "stdout" || type == "stderr" || type == "result")) co_return;
    if (type == "stdout" || type == "stderr") {
      Output output{type == "stdout" ? OutputStream::out : OutputStream::err, std::move(message.text)};
      co_await listener_.on_output(std::move(output));
    } else if (message.result) {
      co_await listener_.on_result(std::move(*message.result));
    } else if (type == "error") {
      end_.error = std::move(message.error);
    } else if (type == "begun") {
      has_begun_ = true;
      if (kernel_->cells == 1 && awaited_sync_.empty()) kernel_->write_note(deadline_);
      if (interruption_) send_interrupt();
    }
    end_.is_truncated = end_.is_truncated || message.is_cut;
    if (awaited_sync_.empty() ? type == "done" : type == "synced" && message.text == awaited_sync_) --awaited_ends_;
  }

  Task<CellEnd> describe_loss(ProcessEvent last) {
    const auto* exited = std::get_if<Exited>(&last);
    if (exited == nullptr) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
    RunStatus status = interruption_.value_or(RunStatus::error);
    std::string why = kernel_->why_killed;
    if (why.empty() && exited->was_signalled) {
      if (co_await sandbox_.ran_out_of_memory()) {
        status = RunStatus::out_of_memory;
        why = fmt::format("the sandbox ran out of its {} MiB of memory", sandbox_.spec().limits.memory_bytes / kMiB);
      }
    }
    if (why.empty()) why = fmt::format("its interpreter ended with code {}", exited->code);
    CellError error{status == RunStatus::out_of_memory ? "MemoryError" : "ContextLost",
                    fmt::format("the context lost its state{}: {}",
                                has_begun_ && awaited_sync_.empty() ? "" : " before this cell ran", why)};
    co_return CellEnd{status, std::move(error), true};
  }

  LongLivedSandbox& sandbox_;
  Language language_;
  std::shared_ptr<Kernel> kernel_;
  CellListener& listener_;
  std::unique_ptr<Alarm> repeat_alarm_;
  TimeLimit kill_deadline_;  // From the first interrupt until the kernel is killed.
  // For output that is not inside messages. It has no limit, and only holds back the start of an unfinished character.
  OutputCapture raw_output_{SIZE_MAX / 4, /*is_text=*/true};
  std::array<BashStream, 2> bash_streams_;  // Indexed by OutputStream.
  Duration deadline_{};
  std::string awaited_sync_;
  std::optional<RunStatus> interruption_;
  bool is_awaiting_kernel_ = false;
  bool was_interrupted_at_work_ = false;
  bool has_begun_ = false;
  int awaited_ends_ = language_ == Language::bash ? 2 : 1;  // Bash ends a cell on each of its streams.
  CellEnd end_;
};

const std::string& Context::folder() const { return folder_.empty() ? sandbox_.spec().work_folder : folder_; }

ProcessSpec Context::kernel_spec() const {
  const Template& spec = sandbox_.spec();
  ProcessSpec kernel{.env = sandbox_.options().env, .command = CommandSetting{folder()}};
  if (language_ == Language::bash) {
    kernel.argv = {"bash", sandbox_.payload_path(layout::kBashKernel)};
    return kernel;
  }
  if (runs_in_node(language_)) {
    // Node cannot move its own descriptors out of the cells' way.
    kernel.argv = {"sh",
                   "-c",
                   R"(exec "$@" 3<&0 4>&1 </dev/null >&2)",
                   "sh",
                   spec.runtime == Runtime::node ? spec.command.front() : "node",
                   fmt::format("--max-old-space-size={}", spec.limits.memory_bytes / kMiB),
                   "--no-force-async-hooks-checks",  // An interrupt may end a callback, which Node would abort for.
                   sandbox_.payload_path(layout::kNodeKernel),
                   std::string(name_of(language_))};
    return kernel;
  }
  const bool is_python = spec.runtime == Runtime::python;
  kernel.argv = {is_python ? spec.command.front() : "python3", sandbox_.payload_path(layout::kPythonKernel)};
  kernel.is_template_command =
      is_python && folder() == spec.work_folder && first_needing_fresh_start(spec, sandbox_.options().env).empty();
  kernel.env.emplace("SANDFLEET_KERNEL", "1");
  return kernel;
}

Task<CellEnd> Context::execute(CodeCell cell, CellListener& listener, std::stop_token stop) {
  refuse_overlooked_variables(language_, cell.env, sandbox_.options().env, sandbox_.spec().env);
  if (language_ == Language::bash && cell.code.find('\0') != std::string::npos)
    throw Refused(RefusalCode::invalid_field, "code: bash cannot run code that contains NUL");
  if (queue_.size() > kMostWaitingCells) {
    throw Refused(RefusalCode::limit_reached, fmt::format("{} cells are waiting for this context", kMostWaitingCells));
  }
  const AtExit leave([this, place = queue_.insert(queue_.end(), &cell)] {
    queue_.erase(place);
    moved_.notify();
  });
  const std::stop_callback on_stop(stop, [&] {
    if (queue_.front() == &cell) interrupt();
    moved_.notify();
  });
  while (queue_.front() != &cell && !stop.stop_requested()) co_await moved_.wait();
  throw_if_cancelled(stop);
  if (unreported_loss_) co_return *std::exchange(unreported_loss_, std::nullopt);

  const CallReservation reservation = co_await sandbox_.reserve_for_call(stop);
  if (!kernel_) kernel_ = std::make_shared<Kernel>(sandbox_.start_process(kernel_spec()), id_);
  const Duration most = sandbox_.spec().limits.timeout;
  const Duration time = std::min(most, cell.timeout.value_or(most));
  Execution execution(sandbox_, language_, kernel_, listener);
  Task<CellEnd> work = execution.run(std::move(cell), sandbox_.program_age() + time);
  co_return co_await supervise(execution, std::move(work), time);
}

Task<CellEnd> Context::supervise(Execution& execution, Task<CellEnd> work, std::optional<Duration> time) {
  bool is_kernel_usable = false;
  const AtExit settle([this, &is_kernel_usable, used = kernel_] {
    running_ = nullptr;
    used->is_in_cell = false;
    used->changed.notify();
    if (kernel_ == used && (!is_kernel_usable || !used->why_killed.empty())) restart();
  });
  running_ = &execution;
  TimeLimit limit;
  if (time) {
    limit = limit_time(*kernel_->process, sandbox_.program_clock(), *time,
                       [&execution] { execution.interrupt(RunStatus::timeout); });
  }
  CellEnd end = co_await std::move(work);
  is_kernel_usable = !end.has_lost_context;
  co_return end;
}

void Context::adopt(std::shared_ptr<Context> self, const KernelNote& note, std::unique_ptr<Process> process) {
  if (self->kernel_ || note.cells == 0) return process->signal(SIGKILL);
  self->kernel_ = std::make_shared<Kernel>(std::move(process), self->id_);
  self->kernel_->cells = note.cells;
  self->queue_.push_front(nullptr);
  LongLivedSandbox& sandbox = self->sandbox_;
  spawn(sandbox.executor(), await_adopted_cell(std::move(self), sandbox.mark_in_use(), note.deadline));
}

Task<> Context::await_adopted_cell(std::shared_ptr<Context> self, std::shared_ptr<LongLivedSandbox> sandbox,
                                   std::optional<Duration> deadline) {
  const AtExit leave([&self] {
    self->queue_.pop_front();
    self->moved_.notify();
  });
  if (!self->kernel_) co_return;
  AbsentClient nobody(sandbox->options().payer.tenant);
  Execution execution(*sandbox, self->language_, self->kernel_, nobody);
  std::optional<Duration> time;
  if (deadline) time = std::max(Duration(0), *deadline - sandbox->program_age());
  try {
    CellEnd end = co_await self->supervise(execution, execution.synchronize(), time);
    if (end.has_lost_context) self->unreported_loss_ = std::move(end);
  } catch (const Refused&) {
    co_return;  // The sandbox is lost, which the next call learns for itself.
  }
}

void Context::interrupt() {
  if (running_ != nullptr) running_->interrupt(RunStatus::cancelled);
}

void Context::restart() {
  unreported_loss_.reset();
  if (kernel_) std::exchange(kernel_, nullptr)->kill("it was restarted");
}

}  // namespace sandfleet
