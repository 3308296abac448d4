#include "cli/flags/command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <type_traits>

#include "cli/flags/flag_numbers.hpp"

namespace sandfleet {
namespace {

template <typename Value>
constexpr bool kIsWhole = std::is_integral_v<Value> && !std::is_same_v<Value, bool>;
template <typename Value>
constexpr bool kIsWhole<std::optional<Value>> = kIsWhole<Value>;

// Rewrites the number that a user means in a form that CLI11 cannot misread.
std::string plain_number(const std::string& flag, const std::string& text, bool is_whole) {
  // Digits alone do not pass through a double, which could not hold every seed. Leading zeros go, because CLI11 would
  // read 010 as 8.
  if (!text.empty() && text.find_first_not_of("0123456789") == std::string::npos) {
    return text.substr(std::min(text.find_first_not_of('0'), text.size() - 1));
  }
  const double value = read_flag_number(flag, text, is_whole);
  return is_whole ? fmt::format("{:.0f}", value) : fmt::format("{}", value);
}

class Subcommand final : public Flags {
 public:
  Subcommand(CLI::App& parent, const CommandEntry& command)
      : app(parent.add_subcommand(command.name, command.help)), failure_code(command.failure_code) {
    action = command.declare(*this);
  }

  void add(std::string_view usage, Target target, const std::string& help) override {
    const auto space = usage.find(' ');
    const std::string names(usage.substr(0, space));
    const auto add_option = [&]<typename Value>(Value* value) {
      if constexpr (std::is_same_v<Value, bool>) {
        return app->add_flag(names, *value, help);
      } else {
        return app->add_option(names, *value, help)->allow_extra_args(false);
      }
    };
    CLI::Option* option = std::visit(add_option, target);
    const bool is_whole = std::visit([]<typename Value>(Value* /*value*/) { return kIsWhole<Value>; }, target);
    if (is_whole || std::holds_alternative<double*>(target) || std::holds_alternative<std::optional<double>*>(target)) {
      option->transform([flag = option->get_name(), is_whole](const std::string& text) {
        return plain_number(flag, text, is_whole);
      });
    }
    if (space != std::string_view::npos) option->type_name(std::string(usage.substr(space + 1)));
  }

  CLI::App* app;
  int failure_code;
  Action action;
};

}  // namespace

int run_command_line(int argc, char** argv, std::span<const CommandEntry> commands) {
  CLI::App app("Runs untrusted code in pre-warmed, metered sandboxes.", "sandfleet");
  app.set_version_flag("--version", "sandfleet " SANDFLEET_VERSION);
  app.require_subcommand(0, 1);
  std::vector<Subcommand> subcommands;
  subcommands.reserve(commands.size());
  for (const CommandEntry& command : commands) subcommands.emplace_back(app, command);
  const auto chosen = [&] {
    return std::ranges::find_if(subcommands, [](const Subcommand& each) { return each.app->parsed(); });
  };

  try {
    app.parse(argc, argv);
    if (chosen() != subcommands.end()) return chosen()->action();
    fmt::print(stderr, "{}", app.help());
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "sandfleet: {}\n", error.what());
  }
  return chosen() == subcommands.end() ? 1 : chosen()->failure_code;
}

}  // namespace sandfleet
