#pragma once

#include <deque>
#include <memory>
#include <set>

#include "async/condition.hpp"
#include "async/pacing.hpp"
#include "backends/time_limit.hpp"
#include "core/outcome.hpp"
#include "scheduler/capacity/memory_grants.hpp"

namespace sandfleet {

class LongLivedSandbox;

struct CommandRequest {
  std::vector<std::string> argv;
  Environment env;
  std::string folder;  // Relative to the work folder.
  std::optional<TerminalSize> terminal;
  std::optional<Duration> timeout;
  std::string tag;
  std::string user;  // Empty for the template's user.
};

// Why a command got SIGKILL. Notes hold these numbers.
enum class KillCause : std::uint8_t { unknown, timeout, memory, other };

struct CommandEnd {
  RunStatus status = RunStatus::sandbox_lost;
  std::optional<Exited> exit;
};

// A process that a client started in a long-lived sandbox. It runs whether or not a request reads its output, and goes
// no faster than the slowest request that does. The sandbox's CommandTable keeps it until some time after its end, and
// requests share it.
class Command : public std::enable_shared_from_this<Command> {
 public:
  // One request's position in the command's output. The last 64 KiB of output are kept for readers that come late.
  class Reader {
   public:
    enum class From : bool { what_is_kept, now_on };

    Reader(std::shared_ptr<Command> command, From from);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // How many bytes of output were dropped before this reader began.
    [[nodiscard]] std::int64_t missed_bytes() const { return missed_bytes_; }

    // The next piece of output, or nothing once the command has ended. Throws Refused on `stop`.
    [[nodiscard]] Task<std::optional<Output>> next(std::stop_token stop);

   private:
    friend Command;
    std::shared_ptr<Command> command_;
    std::size_t position_;  // Among all the pieces of output.
    std::int64_t missed_bytes_;
    Pacer pacer_;
  };

  // `deadline` is as in CommandNote. Only `process` and `pid` are set for a new command.
  Command(Clock& clock, CommandRequest request, std::optional<Duration> deadline, AdoptedProcess process);

  // Starts the timeout, and keeps `sandbox` and `reservation` until the process ends. Output is read only once the
  // caller has yielded to the event loop, so a reader that is made before then misses none.
  void begin(std::shared_ptr<LongLivedSandbox> sandbox, CallReservation reservation, KillCause kill_cause = {});

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] const CommandRequest& request() const { return request_; }
  [[nodiscard]] const std::optional<CommandEnd>& end() const { return end_; }
  [[nodiscard]] std::size_t queued_input_bytes() const { return process_->queued_input_bytes(); }
  [[nodiscard]] bool had_exited_at_adoption() const { return had_exited_; }
  [[nodiscard]] Instant ended_at() const { return ended_at_; }

  [[nodiscard]] Task<> await_end(Duration at_most);

  // These throw Refused if the command has ended. Input waits while earlier input is unread.
  [[nodiscard]] Task<> write_input(std::string bytes, std::stop_token stop);
  void close_input();
  void signal(int number);
  void resize(TerminalSize size);

 private:
  static Task<> pump(std::shared_ptr<Command> self, std::shared_ptr<LongLivedSandbox> sandbox);
  Task<> conclude(ProcessEvent last, LongLivedSandbox& sandbox);
  void note_kill(KillCause cause);
  void forget_what_was_read();
  [[nodiscard]] Process& process() const;

  Clock& clock_;
  CommandRequest request_;
  std::optional<Duration> deadline_;
  std::unique_ptr<Process> process_;
  int pid_;
  TimeLimit time_limit_;
  CallReservation reservation_;
  KillCause kill_cause_ = KillCause::unknown;
  bool is_let_go_ = false;  // The process goes on, and its end is for the next daemon to tell.
  bool had_exited_;
  bool is_input_closed_;
  std::optional<CommandEnd> end_;
  Instant ended_at_;

  std::deque<Output> kept_;
  std::size_t first_kept_ = 0;   // How many pieces of output came before those in `kept_`.
  std::size_t kept_weight_ = 0;  // The memory that `kept_` takes.
  std::int64_t forgotten_bytes_;
  std::set<Reader*> readers_;
  Condition written_;
  Condition read_;
};

}  // namespace sandfleet
