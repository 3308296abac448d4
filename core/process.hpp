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

// What a process in a long-lived sandbox has, and a run's program has not.
struct CommandSetting {
  std::string folder;
  std::optional<TerminalSize> terminal;  // All of its output then comes as standard output.
};

struct ProcessSpec {
  std::vector<std::string> argv;
  Environment env;
  std::vector<InputFile> files;      // Written first. If one fails, the process does not start.
  bool is_template_command = false;  // A sandbox that has this command waiting uses it.
  std::optional<CommandSetting> command;
};

enum class OutputStream : std::uint8_t { out, err };

struct Output {
  OutputStream stream = OutputStream::out;
  std::string bytes;
};

struct Exited {
  int code = 0;  // 128 plus the signal, if one killed it.
  bool was_signalled = false;
};

struct FilesRejected {
  std::string cause;
};

struct SandboxLost {
  bool may_have_started = true;
};

// Any number of `Output`, then one of the others.
using ProcessEvent = std::variant<Output, Exited, FilesRejected, SandboxLost>;

}  // namespace sandfleet
