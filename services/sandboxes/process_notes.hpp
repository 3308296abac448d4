// What the daemon leaves with a guest about each command and kernel (Process::set_note), so that starting one writes
// nothing to the disk. A guest could change a note, so a note says nothing that matters outside its own sandbox.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "services/sandboxes/command.hpp"

namespace sandfleet {

// A deadline is an age by LongLivedSandbox::program_age.

struct CommandNote {
  CommandRequest request;
  std::optional<Duration> deadline;
  KillCause kill_cause = KillCause::unknown;
};

struct KernelNote {
  std::string context;
  int cells = 0;
  std::optional<Duration> deadline;  // Of the cell that is running, if one is.
};

[[nodiscard]] std::string encode_note(const CommandNote& note);
[[nodiscard]] std::string encode_note(const KernelNote& note);
// Gives std::monostate for bytes that are no note.
[[nodiscard]] std::variant<std::monostate, CommandNote, KernelNote> decode_note(std::string_view bytes);

}  // namespace sandfleet
