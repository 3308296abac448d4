#pragma once

#include "backends/backend.hpp"
#include "services/sandboxes/context.hpp"

namespace sandfleet {

// A longer message from a kernel must ask the cell's listener for room.
inline constexpr std::size_t kLongestShortMessageBytes = 256 * kKiB;

// A context's interpreter. The context shares it with the running cell and with `pump`, until the process ends.
struct Context::Kernel {
  void kill(std::string why);
  // `deadline` is as in KernelNote.
  void write_note(std::optional<Duration> deadline) const;
  // Reads on between cells, and drops that output. A server that a cell started would otherwise stall on its log.
  static Task<> pump(std::shared_ptr<Kernel> self);
  [[nodiscard]] Task<ProcessEvent> next_event();
  void skip(const Output& output);
  void drop_line();

  std::unique_ptr<Process> process;
  std::string context;
  Language language = Language::python;
  std::optional<ProcessEvent> event;
  Condition changed;
  bool is_in_cell = false;
  std::string unread;  // The beginning of a message.
  bool is_dropping_line = false;
  int cells = 0;
  std::string why_killed;
};

}  // namespace sandfleet
