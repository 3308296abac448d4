#include "services/sandboxes/command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/process_notes.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kKeptBytes = 64 * kKiB;
constexpr std::size_t kMostUnreadBytes = 256 * kKiB;
constexpr std::size_t kMostReaders = 256;  // Each piece of output wakes them all.

std::size_t weight_of(const Output& output) { return sizeof output + output.bytes.size(); }

}  // namespace

Command::Reader::Reader(std::shared_ptr<Command> command, From from)
    : command_(std::move(command)),
      position_(command_->first_kept_ + (from == From::now_on ? command_->kept_.size() : 0)),
      missed_bytes_(command_->forgotten_bytes_) {
  if (command_->readers_.size() >= kMostReaders)
    throw Refused(RefusalCode::limit_reached, fmt::format("at most {} requests may follow one command", kMostReaders));
  command_->readers_.insert(this);
}

Command::Reader::~Reader() {
  command_->readers_.erase(this);
  command_->forget_what_was_read();
}

Task<std::optional<Output>> Command::Reader::next(std::stop_token stop) {
  Command& command = *command_;
  const std::stop_callback on_stop(stop, [&command] { command.written_.notify(); });
  const auto has_more = [&] { return position_ < command.first_kept_ + command.kept_.size(); };
  while (!has_more() && !command.end_ && !stop.stop_requested()) co_await command.written_.wait();
  if (command.is_let_go_ && !has_more()) throw Refused(refusal_of_departure());
  throw_if_cancelled(stop);
  if (!has_more()) co_return std::nullopt;
  if (pacer_.is_due_after(command.kept_[position_ - command.first_kept_].bytes.size())) co_await next_turn();
  Output output = command.kept_[position_++ - command.first_kept_];
  command.forget_what_was_read();
  co_return output;
}

Command::Command(Clock& clock, CommandRequest request, std::optional<Duration> deadline, AdoptedProcess process)
    : clock_(clock),
      request_(std::move(request)),
      deadline_(deadline),
      process_(std::move(process.process)),
      pid_(process.pid),
      had_exited_(process.has_exited),
      is_input_closed_(process.is_input_closed),
      forgotten_bytes_(process.dropped_bytes) {}

void Command::begin(std::shared_ptr<LongLivedSandbox> sandbox, CallReservation reservation, KillCause kill_cause) {
  reservation_ = std::move(reservation);
  kill_cause_ = kill_cause;
  if (deadline_ && !had_exited_) {
    const Duration left = std::max(Duration(0), *deadline_ - sandbox->program_age());
    time_limit_ = limit_time(*process_, sandbox->program_clock(), left, [this] {
      note_kill(KillCause::timeout);
      process_->signal(SIGKILL);
    });
  }
  std::string words;
  for (const std::string& word : request_.argv) {
    if (words.size() < History::kMostEventBytes) words.append(" ").append(word, 0, History::kMostEventBytes);
  }
  sandbox->log(fmt::format("process {} runs:{}", pid_, words));
  const Executor executor = sandbox->executor();
  spawn(executor, pump(shared_from_this(), std::move(sandbox)));
}

Task<> Command::pump(std::shared_ptr<Command> self, std::shared_ptr<LongLivedSandbox> sandbox) {
  for (;;) {
    while (self->kept_weight_ > kMostUnreadBytes) co_await self->read_.wait();
    ProcessEvent event = co_await self->process_->next_event();
    auto* output = std::get_if<Output>(&event);
    if (output == nullptr) co_return co_await self->conclude(std::move(event), *sandbox);
    self->kept_weight_ += weight_of(self->kept_.emplace_back(std::move(*output)));
    self->forget_what_was_read();
    self->written_.notify();
  }
}

Task<> Command::conclude(ProcessEvent last, LongLivedSandbox& sandbox) {
  time_limit_.reset();
  reservation_.reset();
  is_let_go_ = sandbox.has_departed() && !sandbox.is_saved() && !std::holds_alternative<Exited>(last);
  CommandEnd end;
  if (const auto* exited = std::get_if<Exited>(&last)) {
    end = {exited->code == 0 ? RunStatus::ok : RunStatus::error, *exited};
    if (exited->code == 128 + SIGKILL) {
      if (kill_cause_ == KillCause::unknown) {
        const bool was_for_memory = co_await sandbox.ran_out_of_memory();
        note_kill(was_for_memory ? KillCause::memory : KillCause::other);
      }
      if (kill_cause_ == KillCause::timeout) end.status = RunStatus::timeout;
      if (kill_cause_ == KillCause::memory) end.status = RunStatus::out_of_memory;
    }
  }
  const auto* exit = std::get_if<Exited>(&last);
  sandbox.log(fmt::format("process {} ended: {}{}", pid_, name_of(end.status),
                          exit == nullptr ? "" : fmt::format(", with code {}", exit->code)));
  end_ = end;
  ended_at_ = clock_.now();
  written_.notify();
}

// The guest keeps the cause, so that a later daemon reports the same status.
void Command::note_kill(KillCause cause) {
  kill_cause_ = cause;
  process_->set_note(encode_note(CommandNote{request_, deadline_, cause}));
}

void Command::forget_what_was_read() {
  const auto is_unread = [this] {
    return std::ranges::any_of(readers_, [this](const Reader* reader) { return reader->position_ == first_kept_; });
  };
  for (; !kept_.empty() && kept_weight_ - weight_of(kept_.front()) >= kKeptBytes && !is_unread(); kept_.pop_front()) {
    kept_weight_ -= weight_of(kept_.front());
    forgotten_bytes_ += std::ssize(kept_.front().bytes);
    ++first_kept_;
  }
  read_.notify();
}

Task<> Command::await_end(Duration at_most) {
  bool is_late = false;
  const auto patience = clock_.after(at_most, [&] {
    is_late = true;
    written_.notify();
  });
  while (!end_ && !is_late) co_await written_.wait();
}

Process& Command::process() const {
  if (end_) throw Refused(RefusalCode::not_found, fmt::format("the command {} has ended", pid_));
  return *process_;
}

Task<> Command::write_input(std::string bytes, std::stop_token stop) {
  co_await process().await_input_taken(stop);
  throw_if_cancelled(stop);
  if (is_input_closed_) throw Refused(RefusalCode::invalid_field, fmt::format("the stdin of {} is closed", pid_));
  process().write_input(bytes);
}

void Command::close_input() {
  if (request_.terminal) throw Refused(RefusalCode::invalid_field, "a terminal's input does not close: send Ctrl-D");
  if (!std::exchange(is_input_closed_, true)) process().close_input();
}

void Command::signal(int number) { process().signal(number); }

void Command::resize(TerminalSize size) {
  if (!request_.terminal)
    throw Refused(RefusalCode::invalid_field, fmt::format("the command {} has no terminal", pid_));
  process().resize(size);
}

}  // namespace sandfleet
