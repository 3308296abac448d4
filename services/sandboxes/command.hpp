#pragma once

#include <deque>
#include <memory>
#include <set>

#include "async/pacing.hpp"
#include "backends/time_limit.hpp"
#include "services/sandboxes/hold.hpp"

namespace sandfleet {

struct CommandRequest {
  std::vector<std::string> argv;
  Environment env;
  std::string folder;  // Relative to the work folder.
  std::optional<TerminalSize> terminal;
  std::optional<Duration> timeout;
  std::string tag;
};

struct CommandEnd {
  RunStatus status = RunStatus::sandbox_lost;
  std::optional<Exited> exit;
};

// A process in a long-lived sandbox. It runs whether or not anyone reads, and goes no faster than those who do.
class Command : public std::enable_shared_from_this<Command> {
 public:
  class Reader {
   public:
    enum class From : bool { what_is_kept, now_on };

    Reader(std::shared_ptr<Command> command, From from);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // The bytes that came before its first, and were not kept.
    [[nodiscard]] std::int64_t missed_bytes() const { return missed_bytes_; }

    // Nothing once the command has ended. Throws Refused on `stop`.
    [[nodiscard]] Task<std::optional<Output>> next(std::stop_token stop);

   private:
    friend Command;
    std::shared_ptr<Command> command_;
    std::size_t place_;
    std::int64_t missed_bytes_;
    Pacer pacer_;
  };

  // Its output begins to flow once the caller has given way, so a reader made before then misses none.
  Command(std::shared_ptr<Hold> hold, CommandRequest request, std::unique_ptr<Process> process, int pid);
  void begin(CallReservation reservation);

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] const CommandRequest& request() const { return request_; }
  [[nodiscard]] const std::optional<CommandEnd>& end() const { return end_; }
  [[nodiscard]] std::size_t queued_input_bytes() const { return process_->queued_input_bytes(); }
  [[nodiscard]] Instant ended_at() const { return ended_at_; }

  [[nodiscard]] Task<> await_end(Duration at_most);

  // These throw Refused if it has ended. Input waits while earlier input is unread.
  [[nodiscard]] Task<> write_input(std::string bytes, std::stop_token stop);
  void close_input();
  void signal(int number);
  void resize(TerminalSize size);

 private:
  static Task<> pump(std::shared_ptr<Command> self);
  Task<> conclude(ProcessEvent last);
  void forget_what_was_read();
  [[nodiscard]] Process& process() const;

  std::shared_ptr<Hold> hold_;
  CommandRequest request_;
  std::unique_ptr<Process> process_;
  int pid_;
  TimeLimit deadline_;
  CallReservation reservation_;
  bool has_timed_out_ = false;
  bool is_input_closed_ = false;
  std::optional<CommandEnd> end_;
  Instant ended_at_;

  std::deque<Output> kept_;
  std::size_t first_kept_ = 0;  // Its place among all the pieces of output.
  std::size_t kept_weight_ = 0;
  std::int64_t forgotten_bytes_ = 0;
  std::set<Reader*> readers_;
  Condition written_;
  Condition read_;
};

}  // namespace sandfleet
