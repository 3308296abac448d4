#pragma once

#include <map>

#include "services/sandboxes/command.hpp"
#include "services/sandboxes/process_notes.hpp"

namespace sandfleet {

// The commands of one long-lived sandbox, which owns the table: all that are running, and the last few that have ended.
// Its calls throw Refused.
class CommandTable {
 public:
  explicit CommandTable(LongLivedSandbox& sandbox) : sandbox_(sandbox) {}

  // Waits for the sandbox's memory, starts the process and sends it `input`. Completes once the process has its pid.
  [[nodiscard]] Task<std::shared_ptr<Command>> start(CommandRequest request, std::string input, bool keeps_input_open,
                                                     std::stop_token stop);

  // Takes over a command that an earlier daemon started.
  void adopt(CommandNote note, AdoptedProcess process);
  // Completes when the adopted commands that had exited have their ends, so that none is shown as running again.
  [[nodiscard]] Task<> await_adopted_exits() const;
  // Forgets the commands, whose processes are lost.
  void clear() { by_pid_.clear(); }

  // Like Command::write_input, but within the limit on unread input that all the commands share.
  [[nodiscard]] Task<> write_input(std::shared_ptr<Command> command, std::string bytes, std::stop_token stop) const;

  [[nodiscard]] std::shared_ptr<Command> find(int pid) const;
  [[nodiscard]] const std::map<int, std::shared_ptr<Command>>& all() const { return by_pid_; }

 private:
  void forget_old_commands();
  void check_room_for_input(std::size_t bytes) const;

  LongLivedSandbox& sandbox_;
  std::map<int, std::shared_ptr<Command>> by_pid_;
};

}  // namespace sandfleet
