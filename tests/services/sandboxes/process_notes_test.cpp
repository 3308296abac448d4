#include "services/sandboxes/process_notes.hpp"

#include "guest/frame.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

std::optional<Duration> draw_time() {
  if (draw(0, 2) == 0) return std::nullopt;
  return Duration(draw(0, 1) * std::int64_t{draw(0, 1'000'000'000)} * 1000);
}

CommandNote draw_command_note() {
  CommandNote note{{.argv = {draw_bytes()}, .folder = draw_bytes(), .timeout = draw_time(), .tag = draw_bytes()},
                   draw_time(),
                   static_cast<KillCause>(draw(0, 3))};
  for (int left = draw(0, 3); left > 0; --left) note.request.env[draw_bytes()] = note.request.argv.emplace_back("x");
  if (draw(0, 1) == 1) note.request.terminal = {draw(1, 65'535), draw(1, 65'535)};
  return note;
}

// Guests hold these bytes across an upgrade of the daemon.
TEST(ProcessNotes, AreReadAsEarlierDaemonsWroteThem) {
  PayloadWriter command;
  command.number(1).list({"make", "all"}).text("/work").text("build").number(1).text("CC").text("gcc");
  command.number(80).number(24).wide_number(3'000'001).wide_number(0).number(1);
  const auto [request, deadline, kill_cause] = std::get<CommandNote>(decode_note(command.bytes() + "a later field"));
  EXPECT_EQ(request.argv, std::vector<std::string>({"make", "all"}));
  EXPECT_EQ(request.folder, "/work");
  EXPECT_EQ(request.tag, "build");
  EXPECT_EQ(request.env, Environment({{"CC", "gcc"}}));
  EXPECT_EQ(request.terminal.value_or(TerminalSize{0, 0}).columns, 80);
  EXPECT_EQ(request.terminal.value_or(TerminalSize{0, 0}).rows, 24);
  EXPECT_EQ(request.timeout, 3s);
  EXPECT_EQ(deadline, std::nullopt);
  EXPECT_EQ(kill_cause, KillCause::timeout);

  const auto kernel =
      std::get<KernelNote>(decode_note(PayloadWriter().number(2).text("python").number(7).wide_number(1).bytes()));
  EXPECT_EQ(kernel.context, "python");
  EXPECT_EQ(kernel.cells, 7);
  EXPECT_EQ(kernel.deadline, 0s);
}

RC_GTEST_PROP(ProcessNotes, OfCommandsComeBackAsTheyWere, ()) {
  const CommandNote note = draw_command_note();
  const auto read = std::get<CommandNote>(decode_note(encode_note(note)));
  const auto fields_of = [](const CommandNote& each) {
    const auto& [argv, env, folder, terminal, timeout, tag, only_for_the_start] = each.request;
    const TerminalSize size = terminal.value_or(TerminalSize{-1, -1});
    return std::tuple(argv, env, folder, size.columns, size.rows, timeout, tag, each.deadline, each.kill_cause);
  };
  RC_ASSERT(static_cast<bool>(fields_of(read) == fields_of(note)));
}

RC_GTEST_PROP(ProcessNotes, OfKernelsComeBackAsTheyWere, ()) {
  const KernelNote note{draw_bytes(), draw(0, 1'000'000), draw_time()};
  const auto read = std::get<KernelNote>(decode_note(encode_note(note)));
  RC_ASSERT(read.context == note.context && read.cells == note.cells && read.deadline == note.deadline);
}

RC_GTEST_PROP(ProcessNotes, ThatAreCutShortAreNoNotes, ()) {
  const std::string bytes = encode_note(draw_command_note());
  RC_ASSERT(decode_note(bytes.substr(0, draw(0, static_cast<int>(bytes.size()) - 1))).index() == std::size_t{0});
}

// A guest can write any note. Sums with its times and counts must not overflow.
RC_GTEST_PROP(ProcessNotes, ThatAGuestHasChangedStayWithinBounds, ()) {
  std::string bytes = draw(0, 1) == 1 ? encode_note(draw_command_note()) : encode_note(KernelNote{"python", 1, 1s});
  for (int left = draw(1, 3); left > 0; --left) {
    const int size = draw(1, 8);
    const int from_end = draw(size, draw(0, 1) == 1 ? 20 : static_cast<int>(bytes.size()));
    bytes.replace(bytes.size() - from_end, size, size, *rc::gen::element('\0', '\x7f', '\xff'));
  }
  const auto is_sane = [](std::optional<Duration> time) {
    return !time || (*time >= 0s && *time <= std::chrono::years(100));
  };
  const auto note = decode_note(bytes);
  if (const auto* command = std::get_if<CommandNote>(&note))
    RC_ASSERT(!command->request.argv.empty() && is_sane(command->request.timeout) && is_sane(command->deadline));
  if (const auto* kernel = std::get_if<KernelNote>(&note))
    RC_ASSERT(kernel->cells >= 0 && kernel->cells < (1 << 30) && is_sane(kernel->deadline));
}

}  // namespace
}  // namespace sandfleet::test
