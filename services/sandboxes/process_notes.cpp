#include "services/sandboxes/process_notes.hpp"

#include <algorithm>

#include "guest/frame.hpp"

namespace sandfleet {
namespace {

// A later daemon reads these notes, so a kind keeps its number, and gains fields only at its end.
constexpr std::uint32_t kCommandNote = 1;
constexpr std::uint32_t kKernelNote = 2;

void write_time(PayloadWriter& writer, std::optional<Duration> time) {
  writer.wide_number(time ? time->count() + 1 : 0);
}

std::optional<Duration> read_time(PayloadReader& reader) {
  const auto number = std::min<std::uint64_t>(reader.wide_number(), Duration(std::chrono::years(100)).count());
  return number == 0 ? std::nullopt : std::optional(Duration(number - 1));
}

CommandNote read_command_note(PayloadReader& reader) {
  CommandNote note{.request = {.argv = reader.list(), .folder = reader.text(), .tag = reader.text()}};
  if (note.request.argv.empty()) throw ProtocolError("a command without a program");
  for (std::uint32_t left = reader.number(); left > 0; --left) {
    std::string& value = note.request.env[reader.text()];
    value = reader.text();
  }
  if (const TerminalSize size{static_cast<int>(reader.number()), static_cast<int>(reader.number())}; size.columns > 0)
    note.request.terminal = size;
  note.request.timeout = read_time(reader);
  note.deadline = read_time(reader);
  if (const std::uint32_t cause = reader.number(); cause <= static_cast<std::uint32_t>(KillCause::other))
    note.kill_cause = static_cast<KillCause>(cause);
  return note;
}

}  // namespace

std::string encode_note(const CommandNote& note) {
  const CommandRequest& request = note.request;
  PayloadWriter writer;
  writer.number(kCommandNote).list(request.argv).text(request.folder).text(request.tag);
  writer.number(static_cast<std::uint32_t>(request.env.size()));
  for (const auto& [name, value] : request.env) writer.text(name).text(value);
  const TerminalSize size = request.terminal.value_or(TerminalSize{0, 0});
  writer.number(size.columns).number(size.rows);
  write_time(writer, request.timeout);
  write_time(writer, note.deadline);
  return writer.number(static_cast<std::uint32_t>(note.kill_cause)).bytes();
}

std::string encode_note(const KernelNote& note) {
  PayloadWriter writer;
  write_time(writer.number(kKernelNote).text(note.context).number(note.cells), note.deadline);
  return writer.bytes();
}

std::variant<std::monostate, CommandNote, KernelNote> decode_note(std::string_view bytes) try {
  PayloadReader reader(bytes);
  const std::uint32_t kind = reader.number();
  if (kind == kCommandNote) return read_command_note(reader);
  if (kind != kKernelNote) return {};
  return KernelNote{reader.text(), static_cast<int>(reader.number() & 0x3fff'ffff), read_time(reader)};
} catch (const ProtocolError&) {
  return {};
}

}  // namespace sandfleet
