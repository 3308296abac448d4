#include "services/sandboxes/context_execution.hpp"

#include <fmt/core.h>

#include "async/offload.hpp"
#include "async/pacing.hpp"
#include "backends/paced_input.hpp"
#include "guest/cell_signals.hpp"
#include "services/sandboxes/kernel_messages.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kLongestMessageBytes = 16 * kMiB;
constexpr char kRecordSeparator = '\x1e';
constexpr int kCommandNotFound = 127;  // The shell's exit code.
constexpr Duration kInterruptEvery = std::chrono::seconds(1);
constexpr Duration kInterruptPatience = std::chrono::seconds(5);

// For a sandbox in which the language's interpreter was not found.
void refuse_if_optional(Language language) {
  if (language != Language::r && language != Language::java) return;
  const char* needed = language == Language::r ? "Rscript (Debian's r-base-core)"
                                               : "a JDK, with java and jshell (Debian's default-jdk-headless)";
  throw Refused(RefusalCode::unsupported,
                fmt::format("language: {} needs {}, which this sandbox lacks. Install that on the host, or in the "
                            "template's image",
                            name_of(language), needed));
}

}  // namespace

Context::Execution::Execution(LongLivedSandbox& sandbox, Language language, std::shared_ptr<Kernel> kernel,
                              CellListener& listener)
    : sandbox_(sandbox),
      language_(language),
      kernel_(std::move(kernel)),
      listener_(listener),
      repeat_alarm_(sandbox.clock().make_alarm([this] { repeat_interrupt(); })) {
  if (language != Language::bash) bash_streams_.fill(BashStream(kRecordSeparator));
}

void Context::Execution::interrupt(RunStatus why) {
  if (interruption_) return;
  interruption_ = why;
  repeat_interrupt();
  if (!sandbox_.has_processes()) return;
  kill_deadline_ = limit_time(*kernel_->process, sandbox_.program_clock(), kInterruptPatience,
                              [this] { kernel_->kill("the cell did not stop when it was interrupted"); });
}

Task<CellEnd> Context::Execution::run(CodeCell cell, Duration deadline) {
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

Task<CellEnd> Context::Execution::await_sync(std::string text) {
  awaited_sync_ = std::move(text);
  has_begun_ = kernel_->is_in_cell = true;
  spawn(sandbox_.executor(), Kernel::pump(kernel_));
  return await_end();
}

Task<CellEnd> Context::Execution::await_end() {
  while (awaited_ends_ > 0) {
    is_awaiting_kernel_ = true;
    ProcessEvent event = co_await kernel_->next_event();
    is_awaiting_kernel_ = false;
    auto* output = std::get_if<Output>(&event);
    if (output == nullptr) {
      end_ = co_await describe_loss(std::move(event));
      break;
    }
    if (marks_its_messages(language_)) {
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

void Context::Execution::repeat_interrupt() {
  repeat_alarm_->set(sandbox_.clock().now() + kInterruptEvery);
  if (has_begun_ && !sandbox_.is_paused() && !sandbox_.is_stalled()) send_interrupt();
}

void Context::Execution::send_interrupt() {
  // While its output waits for a slow client, the cell may have ended already.
  was_interrupted_at_work_ = was_interrupted_at_work_ || is_awaiting_kernel_;
  if (runs_in_node(language_)) {
    kernel_->process->write_input("{\"interrupt\":true}\n");
  } else if (language_ == Language::java) {
    kernel_->process->write_input("interrupt end\n");
  } else {
    kernel_->process->signal(kInterruptMainThread);
  }
  kernel_->process->signal(kInterruptCellProcesses);
}

Task<> Context::Execution::pass_on(OutputStream stream, std::string text) {
  Output output{stream, std::move(text)};
  if (!output.bytes.empty()) co_await listener_.on_output(std::move(output));
}

Task<> Context::Execution::read_bash_stream(Output output) {
  std::vector<BashStream::Piece> pieces = bash_streams_.at(static_cast<std::size_t>(output.stream)).add(output.bytes);
  Pacer pacer;
  for (BashStream::Piece& piece : pieces) {
    if (pacer.is_due_after(piece.text.size())) co_await next_turn();
    if (piece.is_message) {
      co_await read_marked_line(std::move(piece.text));
    } else if (output.stream == OutputStream::out ? has_begun_ : has_stderr_begun_) {
      co_await pass_on(output.stream, raw_output_.add(output.stream, piece.text));
    }
  }
}

Task<> Context::Execution::read_marked_line(std::string line) {
  if (line.starts_with('+')) return read_messages(line.substr(1));
  if (line.starts_with('=')) return read_messages(line.substr(1) + "\n");
  return read_message(std::move(line));
}

Task<> Context::Execution::read_messages(std::string bytes) {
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

Task<> Context::Execution::read_message(std::string line) {
  KernelMessage message;
  std::function<void()> decode = [&] { message = decode_kernel_message(std::exchange(line, {})); };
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
  } else if (type == "stderr_begun") {
    has_stderr_begun_ = true;
  } else if (type == "begun") {
    has_begun_ = true;
    if (interruption_) send_interrupt();
    if (kernel_->cells == 1 && awaited_sync_.empty()) {
      kernel_->write_note(deadline_);
      // The channel sends the note in the loop's next turn. Were the reply to go first, a crash between the two would
      // lose a context whose cell had been acknowledged.
      co_await next_turn();
    }
  }
  end_.is_truncated = end_.is_truncated || message.is_cut;
  if (awaited_sync_.empty() ? type == "done" : type == "synced" && message.text == awaited_sync_) --awaited_ends_;
}

Task<CellEnd> Context::Execution::describe_loss(ProcessEvent last) {
  const auto* exited = std::get_if<Exited>(&last);
  if (exited == nullptr) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
  if (!has_begun_ && kernel_->cells == 1 && exited->code == kCommandNotFound) refuse_if_optional(language_);
  RunStatus status = interruption_.value_or(RunStatus::error);
  std::string why = kernel_->why_killed;
  if (why.empty() && exited->was_signalled) {
    if (co_await sandbox_.ran_out_of_memory()) {
      status = RunStatus::out_of_memory;
      why = fmt::format("the sandbox ran out of its {} MiB of memory", sandbox_.limits().memory_bytes / kMiB);
    }
  }
  if (why.empty()) why = fmt::format("its interpreter ended with code {}", exited->code);
  CellError error{status == RunStatus::out_of_memory ? "MemoryError" : "ContextLost",
                  fmt::format("the context lost its state{}: {}",
                              has_begun_ && awaited_sync_.empty() ? "" : " before this cell ran", why)};
  co_return CellEnd{status, std::move(error), true};
}

}  // namespace sandfleet
