// Where a command declares its flags. The interface keeps CLI11 inside command_line.cpp, which owns the implementation
// for as long as the command runs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sandfleet {

class Flags {
 public:
  // The variable that gets a flag's value. A bool takes no value, and a vector gains one each time that the flag is
  // given.
  using Target =
      std::variant<bool*, int*, std::uint64_t*, double*, std::string*, std::vector<std::string>*, std::optional<int>*,
                   std::optional<std::int64_t>*, std::optional<double>*, std::optional<std::string>*>;

  virtual ~Flags() = default;

  // `usage` is such as "--json", "-e,--env NAME=VALUE", or "FILE" for a positional argument.
  virtual void add(std::string_view usage, Target target, const std::string& help) = 0;

  void add_data_dir(std::string& target) { add("--data-dir DIR", &target, "The daemon's data folder"); }
  void add_config(std::string& target) { add("--config FILE", &target, "A TOML config file"); }
};

// Runs once the flags have their values. Returns the process's exit code, or throws what went wrong.
using Action = std::function<int()>;

struct CommandEntry {
  const char* name;
  const char* help;
  Action (*declare)(Flags&);
  int failure_code = 1;
};

[[nodiscard]] int run_command_line(int argc, char** argv, std::span<const CommandEntry> commands);

}  // namespace sandfleet
