#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cli/flags/command_line.hpp"

namespace sandfleet {

// Flags that apply in only one mode of a command, grouped so that the command can refuse them in its other modes. A
// flag counts as given if its variable is not empty, so the variables must start empty.
class FlagGroup {
 public:
  // Calls `declare_members` with a Flags that passes each flag on to `flags`, and remembers it as a member.
  template <typename Declare>
  void declare(Flags& flags, const Declare& declare_members) {
    Recorder recorder(flags, *this);
    declare_members(recorder);
  }

  // The name of a member that was given, if any was.
  [[nodiscard]] std::optional<std::string> find_given() const {
    const auto is_set = []<typename Value>(const Value* value) { return *value != Value(); };
    for (const auto& [name, target] : members_) {
      if (std::visit(is_set, target)) return name;
    }
    return std::nullopt;
  }

 private:
  class Recorder final : public Flags {
   public:
    Recorder(Flags& flags, FlagGroup& group) : flags_(flags), group_(group) {}

    void add(std::string_view usage, Target target, const std::string& help) override {
      flags_.add(usage, target, help);
      group_.members_.emplace_back(usage.substr(0, usage.find(' ')), target);
    }

   private:
    Flags& flags_;
    FlagGroup& group_;
  };

  std::vector<std::pair<std::string, Flags::Target>> members_;
};

}  // namespace sandfleet
