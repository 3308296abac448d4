// The values that describe a process in a sandbox, and the events that the process produces.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/template.hpp"

namespace sandfleet {

struct InputFile {
  std::string path;
  std::string content;
  bool executable = false;
};

struct TerminalSize {
  int columns = 80;
  int rows = 24;
};

// The settings that only a command in a long-lived sandbox has. A run's program has none.
struct CommandSetting {
  std::string folder;                    // The working folder.
  std::optional<TerminalSize> terminal;  // With a terminal, all output arrives as standard output.
  std::string note;                      // See Process::set_note. With a note here, the guest also keeps recent output.
  std::string user;                      // Empty for the template's user.
};

struct ProcessSpec {
  std::vector<std::string> argv;
  Environment env;
  std::vector<InputFile> files;      // Written first. If a write fails, the process does not start.
  bool is_template_command = false;  // If set, the sandbox uses its waiting interpreter, if it has one.
  std::optional<CommandSetting> command;
};

enum class OutputStream : std::uint8_t { out, err };

struct Output {
  OutputStream stream = OutputStream::out;
  std::string bytes;
};

struct Exited {
  int code = 0;  // 128 plus the signal's number, if a signal killed the process.
  bool was_signalled = false;
};

// The process did not start, because the sandbox could not write its files or find its working folder.
struct FilesRejected {
  std::string cause;
};

struct SandboxLost {
  bool may_have_started = true;  // False only if the program certainly never ran, so a retry is safe.
};

// A process produces any number of `Output` events, and then exactly one of the others.
using ProcessEvent = std::variant<Output, Exited, FilesRejected, SandboxLost>;

}  // namespace sandfleet
