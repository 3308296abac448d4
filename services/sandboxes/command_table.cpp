#include "services/sandboxes/command_table.hpp"

#include <fmt/core.h>

#include <array>

#include "services/sandboxes/count_limit.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostRunningCommands = 256;
constexpr std::size_t kEndedCommandsKept = 16;
constexpr std::size_t kMostArgumentBytes = 127 * kKiB;  // Linux takes no more in one argument.
// For a command's arguments, variables, folder and tag together, which must fit in one frame.
constexpr std::size_t kMostStartBytes = 500 * kKiB;
constexpr std::size_t kBytesAroundText = 8;
constexpr std::size_t kMostUnreadInputBytes = 16 * kMiB;
constexpr Duration kTimeForAdoptedExits = std::chrono::seconds(30);  // A guest may claim an exit, and never send it.

void check_size(const CommandRequest& request, const Environment& of_sandbox) {
  std::size_t bytes = request.folder.size() + request.tag.size() + request.user.size();
  for (const std::string& argument : request.argv) bytes += argument.size() + kBytesAroundText;
  for (const Environment* variables : {&request.env, &of_sandbox}) {
    for (const auto& [name, value] : *variables) bytes += name.size() + value.size() + kBytesAroundText;
  }
  if (bytes > kMostStartBytes) {
    throw Refused(RefusalCode::invalid_field,
                  "the command, with its variables, is longer than 500 KiB: write it to a file, and run that");
  }
}

void check_arguments(const std::vector<std::string>& argv) {
  if (argv.empty() || argv.front().empty()) throw Refused(RefusalCode::invalid_field, "the command names no program");
  for (const std::string& argument : argv) {
    if (argument.find('\0') != std::string::npos) throw Refused(RefusalCode::invalid_field, "the command contains NUL");
    if (argument.size() > kMostArgumentBytes) {
      throw Refused(RefusalCode::invalid_field,
                    "an argument is longer than 127 KiB, which only a shell's script may be: write it to a file");
    }
  }
}

// Whether `argument` is a shell's option -c, alone or in a group such as -lc.
bool asks_for_script(std::string_view argument) {
  return argument.size() < 16 && argument.starts_with('-') && !argument.starts_with("--") &&
         argument.find('c') != std::string_view::npos;
}

// Lets a shell run a script that is too long for one argument. The script's parts become the first positional
// parameters, which the shell joins and then drops:
//
//     bash -c SCRIPT NAME ARGUMENT...    becomes    bash -c 'eval "shift 2; ${1}${2}"' NAME PART PART ARGUMENT...
std::vector<std::string> with_long_script_split(std::vector<std::string> argv, std::string_view usual_shell) {
  constexpr auto kShells = std::to_array<std::string_view>({"ash", "bash", "dash", "ksh", "sh", "zsh"});
  const auto option = std::ranges::find_if(argv, asks_for_script);
  const auto at = static_cast<std::size_t>(option - argv.begin()) + 1;
  if (at >= argv.size() || argv[at].size() <= kMostArgumentBytes) return argv;
  const std::string shell = argv.front();
  if (shell != usual_shell && std::ranges::count(kShells, shell.substr(shell.rfind('/') + 1)) == 0) return argv;

  std::vector<std::string> parts;
  std::string joined;
  for (std::string_view rest = argv[at]; !rest.empty(); rest.remove_prefix(parts.back().size())) {
    parts.emplace_back(rest.substr(0, kMostArgumentBytes));
    joined += fmt::format("${{{}}}", parts.size());
  }
  argv[at] = fmt::format(R"(eval "shift {}; {}")", parts.size(), joined);
  if (argv.size() == at + 1) argv.push_back(shell);
  argv.insert(argv.begin() + static_cast<std::ptrdiff_t>(at + 2), parts.begin(), parts.end());
  return argv;
}

}  // namespace

Task<std::shared_ptr<Command>> CommandTable::start(CommandRequest request, std::string input, bool keeps_input_open,
                                                   std::stop_token stop) {
  check_size(request, sandbox_.options().env);
  std::vector<std::string> argv = with_long_script_split(request.argv, sandbox_.spec().shell);
  check_arguments(argv);
  CallReservation reservation = co_await sandbox_.reserve_for_call(std::move(stop));
  check_room_for_input(input.size());
  forget_old_commands();
  require_fewer(std::ranges::count_if(by_pid_, [](const auto& each) { return !each.second->end(); }),
                kMostRunningCommands, "commands running");
  // The template's timeout does not apply to a terminal, as a person at one is not a runaway program.
  const Duration most = sandbox_.spec().limits.timeout;
  if (!request.terminal) request.timeout = std::min(most, request.timeout.value_or(most));
  request.folder = sandbox_.absolute(request.folder);

  const auto deadline_from_now = [&] {
    return request.timeout ? std::optional(sandbox_.program_age() + *request.timeout) : std::nullopt;
  };
  const std::string note = encode_note(CommandNote{request, deadline_from_now()});
  ProcessSpec wanted{
      .argv = std::move(argv),
      .env = request.env,
      .command = CommandSetting{request.folder, request.terminal, note, sandbox_.checked_user(request.user)}};
  wanted.env.insert(sandbox_.options().env.begin(), sandbox_.options().env.end());
  wanted.env.insert_or_assign("PWD", request.folder);
  if (request.terminal) wanted.env.emplace("TERM", "xterm-256color");
  std::unique_ptr<Process> process = sandbox_.start_process(wanted);
  const int pid = co_await process->await_pid();
  process->write_input(input);
  const std::optional<Duration> deadline = deadline_from_now();
  auto command = std::make_shared<Command>(sandbox_.clock(), std::move(request), deadline,
                                           AdoptedProcess{std::move(process), pid});
  if (!keeps_input_open) command->close_input();
  command->begin(sandbox_.mark_in_use(), std::move(reservation));
  by_pid_[pid] = command;
  co_return command;
}

// The guest offers its processes oldest first, so of two with one pid the later stays.
// A note that `start` could not have written is forged, and its process is dropped.
void CommandTable::adopt(CommandNote note, AdoptedProcess process) {
  if (note.request.argv.size() > kMostStartBytes / kBytesAroundText) return;
  const int pid = process.pid;
  auto command =
      std::make_shared<Command>(sandbox_.clock(), std::move(note.request), note.deadline, std::move(process));
  command->begin(sandbox_.mark_in_use(), /*reservation=*/nullptr, note.kill_cause);
  by_pid_[pid] = std::move(command);
}

Task<> CommandTable::await_adopted_exits() const {
  const Instant give_up_at = sandbox_.clock().now() + kTimeForAdoptedExits;
  const std::map<int, std::shared_ptr<Command>> commands = by_pid_;
  for (const auto& [pid, command] : commands) {
    const Duration left = give_up_at - sandbox_.clock().now();
    if (command->had_exited_at_adoption() && left > Duration(0)) co_await command->await_end(left);
  }
}

void CommandTable::check_room_for_input(std::size_t bytes) const {
  if (bytes == 0) return;
  for (const auto& [pid, command] : by_pid_) bytes += command->queued_input_bytes();
  if (bytes > kMostUnreadInputBytes)
    throw Refused(RefusalCode::limit_reached, "the sandbox's commands have 16 MiB of input that they have not read");
}

Task<> CommandTable::write_input(std::shared_ptr<Command> command, std::string bytes, std::stop_token stop) const {
  check_room_for_input(bytes.size());
  co_await command->write_input(std::move(bytes), std::move(stop));
}

void CommandTable::forget_old_commands() {
  std::vector<std::pair<Instant, int>> ended;
  for (const auto& [pid, command] : by_pid_) {
    if (command->end()) ended.emplace_back(command->ended_at(), pid);
  }
  std::ranges::sort(ended, std::greater());
  for (std::size_t place = kEndedCommandsKept; place < ended.size(); ++place) by_pid_.erase(ended[place].second);
}

std::shared_ptr<Command> CommandTable::find(int pid) const {
  const auto found = by_pid_.find(pid);
  if (found == by_pid_.end())
    throw Refused(RefusalCode::not_found, fmt::format("there is no command with the pid {}", pid));
  return found->second;
}

}  // namespace sandfleet
