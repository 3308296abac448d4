#include "guest/process_stream.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <csignal>

#include "guest/acting_as.hpp"
#include "guest/cell_signals.hpp"
#include "guest/file_names.hpp"
#include "guest/file_system.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// After a start, output stays in its pipes for this long, so that a short program wakes the supervisor and the daemon
// only once.
constexpr std::chrono::milliseconds kQuietTime{2};

// A terminal does not report all of its buffered output, but buffers less than this.
constexpr std::size_t kTerminalBytes = std::size_t{128} * 1024;

// Returns false at the end of the pipe.
bool discard_from(const UniqueFd& pipe) {
  std::array<char, 16'384> ignored{};
  const ssize_t size = ::read(pipe.get(), ignored.data(), ignored.size());
  return size > 0 || (size < 0 && errno == EAGAIN);
}

TerminalSize read_size(PayloadReader& payload) {
  return {static_cast<int>(payload.number()), static_cast<int>(payload.number())};
}

std::size_t bytes_waiting(const UniqueFd& pipe) {
  int bytes = 0;
  return pipe && ::ioctl(pipe.get(), FIONREAD, &bytes) == 0 ? bytes : 0;
}

// An image's user often cannot write in its work folder. Root then makes the file for that user.
UniqueFd create_programs_file(const std::string& path, mode_t mode) {
  const auto create = [&] {
    make_parent_folders(path);
    return open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, mode);
  };
  const std::optional<UserAccount>& account = usual_account();
  try {
    const ActingAs acting(account);
    return create();
  } catch (const std::system_error& error) {
    if (!account || error.code().value() != EACCES) throw;
  }
  UniqueFd file = create();
  checked(::fchown(file.get(), account.value_or(UserAccount()).uid, account.value_or(UserAccount()).gid), path);
  return file;
}

}  // namespace

void ProcessStream::handle(const Frame& frame) {
  if (frame.type == FrameType::adopt) return attach(frame.stream);
  if (frame.type == FrameType::note) {
    PayloadReader note(frame.payload);
    if (note.number() != 0 && !log_) log_.emplace();
    note_ = note.text();
    return;
  }
  if (has_failed_ || has_reported_exit_) return;
  PayloadReader payload(frame.payload);
  switch (frame.type) {
    case FrameType::put_file:
      stage(frame);
      break;
    case FrameType::start:
      start_program(payload);
      break;
    case FrameType::command:
      start_command(payload);
      break;
    case FrameType::resize:
      resize_terminal(child_.output.get(), read_size(payload));
      break;
    case FrameType::data:
      input_window_.receive(frame.payload.size());
      if (file_) {
        stage(frame);
      } else {
        input_.append(frame.payload);
      }
      break;
    case FrameType::end:
      input_ended_ = true;
      break;
    case FrameType::credit:
      credit_ += payload.number();
      break;
    case FrameType::signal:
      if (child_.pid > 0 && !exit_code_) signal(static_cast<int>(payload.number()));
      break;
    default:
      throw ProtocolError("unexpected frame for a process");
  }
}

// A command that has exited is kept even without a note, so that what it left running can still write to its pipes.
bool ProcessStream::detach() {
  is_attached_ = false;
  credit_ = kWindowBytes;
  return (child_.pid > 0 || exit_code_) && (!note_.empty() || has_reported_exit_);
}

bool ProcessStream::is_adoptable() const {
  constexpr std::uint64_t kExitsKept = 16;
  return !note_.empty() && (!has_reported_exit_ || shared_.exits - exit_number_ < kExitsKept);
}

void ProcessStream::attach(std::uint32_t id) {
  id_ = id;
  is_attached_ = true;
  input_window_ = {};
  earlier_input_bytes_ = input_.size();
  PayloadWriter state;
  state.number(child_.pid).wide_number(log_ ? log_->dropped_bytes() : 0).number(input_ended_ ? 1 : 0).text(note_);
  channel_.send(FrameType::started, id_, state.number(has_reported_exit_ ? 1 : 0).bytes());
  if (log_) credit_ -= log_->replay(channel_, id_);
  if (has_reported_exit_) channel_.send_number(FrameType::exited, id_, exit_code_.value_or(0));
}

void ProcessStream::signal(int number) {
  switch (number) {
    case kBeginCell:
      cell_processes_.begin_cell();
      break;
    case kInterruptMainThread:
      ::tgkill(child_.pid, child_.pid, SIGINT);
      break;
    case kInterruptCellProcesses:
      cell_processes_.interrupt(child_.pid);
      break;
    default:
      ::kill(-child_.pid, number);
  }
}

void ProcessStream::stage(const Frame& frame) {
  try {
    if (frame.type == FrameType::data) {
      write_all(file_.get(), frame.payload, file_path_);
      consume_input(frame.payload.size());
      return;
    }
    PayloadReader payload(frame.payload);
    const mode_t mode = payload.number();
    file_path_ = name_as_bytes(payload.text());
    file_ = create_programs_file(file_path_, mode);
  } catch (const std::system_error& error) {
    fail(GuestFailure::file, error.what());
  }
}

void ProcessStream::start_program(PayloadReader payload) {
  file_.reset();
  const bool wants_standby = payload.number() != 0;
  const Launch launch{.argv = payload.list(), .variables = payload.list(), .account = usual_account()};
  channel_.send(FrameType::started, id_);
  channel_.flush();
  quiet_until_ = SteadyClock::now() + kQuietTime;
  if (const auto complaint = start(launch, wants_standby, {})) channel_.send(FrameType::error_data, id_, *complaint);
}

void ProcessStream::start_command(PayloadReader payload) {
  is_command_ = true;
  const bool wants_standby = payload.number() != 0;
  Launch launch{.argv = payload.list(), .variables = payload.list(), .folder = name_as_bytes(payload.text())};
  const TerminalSize size = read_size(payload);
  has_terminal_ = size.columns > 0;
  Terminal terminal;
  try {
    launch.account = read_account(payload);
    add_account_variables(launch.account, launch.variables);
    const ActingAs acting(launch.account);
    require_folder(launch.folder);
    if (has_terminal_) terminal = open_terminal(size);
  } catch (const std::system_error& error) {
    return fail(GuestFailure::file, error.what());
  }
  const auto complaint = start(launch, wants_standby, std::move(terminal));
  if (has_failed_) return;
  channel_.send_number(FrameType::started, id_, child_.pid);
  if (complaint) channel_.send(FrameType::error_data, id_, *complaint);
  if (complaint && log_) log_->add(FrameType::error_data, *complaint);
}

std::optional<std::string> ProcessStream::start(const Launch& launch, bool wants_standby, Terminal terminal) {
  if (wants_standby && shared_.standby) {
    child_ = *std::exchange(shared_.standby, std::nullopt);
    std::string request;
    for (const std::string& variable : launch.variables) request.append(variable).push_back('\0');
    request.push_back('\0');
    if (::send(child_.control.get(), request.data(), request.size(), 0) < 0) fail(GuestFailure::standby_died, "");
    return std::nullopt;
  }
  try {
    child_ = launch_child(launch, std::move(terminal));
    return std::nullopt;
  } catch (const std::system_error& error) {
    // The exit codes that a shell uses.
    exit_code_ = error.code() == std::errc::no_such_file_or_directory ? 127 : 126;
    return std::string(error.what()) + "\n";
  }
}

void ProcessStream::watch(PollSet& poll) const {
  if (has_reported_exit_) {
    poll.watch(child_.output.get(), POLLIN);
    poll.watch(child_.error.get(), POLLIN);
    return;
  }
  if (exit_code_) {
    if (credit_ > 0) poll.wake_within({});
    return;
  }
  poll.watch(child_.control.get(), POLLIN);
  if (!input_.empty()) poll.watch(child_.input.get(), POLLOUT);
  if (const auto quiet_time = quiet_until_ - SteadyClock::now(); quiet_time.count() > 0) {
    poll.wake_within(quiet_time);
  } else if (credit_ > 0) {
    poll.watch(child_.output.get(), POLLIN);
    poll.watch(child_.error.get(), POLLIN);
  }
}

bool ProcessStream::advance(const PollSet& poll) {
  if (has_reported_exit_) return discard_late_output(poll) || is_adoptable();
  if (poll.is_ready(child_.control.get())) read_control();
  if (has_failed_) return false;

  if (!exit_code_) {
    feed_input();
    // Errors first, so that a flood of output cannot take all the credit.
    if (poll.is_ready(child_.error.get())) forward(child_.error, FrameType::error_data, credit_);
    if (poll.is_ready(child_.output.get())) forward(child_.output, FrameType::data, credit_);
    return true;
  }
  output_left_ -= forward(child_.output, FrameType::data, output_left_);
  error_left_ -= forward(child_.error, FrameType::error_data, error_left_);
  if ((child_.output && output_left_ > 0) || (child_.error && error_left_ > 0)) return true;
  report_exit();
  child_.input.reset();
  child_.control.reset();
  input_ = {};
  if (!is_command_ || has_terminal_) child_.output.reset();
  if (!is_command_) child_.error.reset();
  return child_.output || child_.error || is_adoptable();
}

void ProcessStream::report_exit() {
  if (is_attached_) channel_.send_number(FrameType::exited, id_, exit_code_.value_or(0));
  channel_.flush();  // Closing the pipes can wait.
  has_reported_exit_ = true;
  if (!note_.empty()) exit_number_ = ++shared_.exits;
}

// Keeps draining the pipes after the exit. Otherwise a server that the command left in the background would die of
// SIGPIPE at its next log line.
bool ProcessStream::discard_late_output(const PollSet& poll) {
  for (UniqueFd* pipe : {&child_.output, &child_.error}) {
    if (poll.is_ready(pipe->get()) && !discard_from(*pipe)) pipe->reset();
  }
  return child_.output || child_.error;
}

void ProcessStream::child_exited(pid_t pid, int code) {
  if (pid != child_.pid) return;
  if (child_.control) read_control();
  note_exit(code);
}

void ProcessStream::consume_input(std::size_t bytes) {
  const std::size_t earlier = std::min(bytes, earlier_input_bytes_);
  earlier_input_bytes_ -= earlier;
  bytes -= earlier;
  if (!is_attached_) return;
  if (const std::uint32_t credit = input_window_.consume(bytes)) channel_.send_number(FrameType::credit, id_, credit);
}

void ProcessStream::feed_input() {
  if (!child_.input) return;
  if (!input_.empty()) {
    const ssize_t size = ::write(child_.input.get(), input_.data(), input_.size());
    if (size < 0 && errno == EAGAIN) return;
    // If the process has closed its input, the bytes are dropped.
    const std::size_t taken = size < 0 ? input_.size() : size;
    input_.erase(0, taken);
    consume_input(taken);
  }
  if (input_.empty() && input_ended_) child_.input.reset();
}

void ProcessStream::read_control() {
  unsigned char code = 0;
  const ssize_t size = ::recv(child_.control.get(), &code, 1, MSG_DONTWAIT);
  if (size == 1) {
    note_exit(code);
  } else if (size < 0 && errno == ECONNRESET) {
    fail(GuestFailure::standby_died, "");  // The standby died with the request unread, so no code ran.
  } else if (size == 0) {
    child_.control.reset();
  }
}

void ProcessStream::note_exit(int code) {
  if (exit_code_) return;
  exit_code_ = code;
  // A background process may hold the pipes open, so send only what they hold now.
  output_left_ = has_terminal_ ? kTerminalBytes : bytes_waiting(child_.output);
  error_left_ = bytes_waiting(child_.error);
}

std::size_t ProcessStream::forward(UniqueFd& pipe, FrameType type, std::size_t most) {
  most = std::min(most, credit_);
  if (!pipe || most == 0) return 0;
  const auto [size, bytes] = read_chunk(pipe.get(), most);
  if (size > 0) {
    if (log_) log_->add(type, bytes);
    if (!is_attached_) return size;
    channel_.send(type, id_, bytes);
    credit_ -= size;
    return size;
  }
  if (size == 0 || errno != EAGAIN || exit_code_) pipe.reset();
  return 0;
}

void ProcessStream::fail(GuestFailure kind, std::string_view cause) {
  if (!std::exchange(has_failed_, true) && is_attached_) channel_.send_failure(id_, kind, cause);
}

}  // namespace sandfleet
