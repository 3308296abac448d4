#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

// Replaces $NAME and ${NAME} in a build's steps. It knows the values that steps have set. Those of the system that the
// build starts from, such as its PATH, are known only to a shell in there.
class StepVariables {
 public:
  // Gives HOME and USER, unless a step sets them. A shell would replace them anew for each step's user.
  void set_user(std::string name, std::string home);

  // Returns the line with which a shell sets the variable.
  [[nodiscard]] std::string set(const std::string& name, std::string_view value);

  // Returns nothing if the text has a variable whose value is not known, or would be longer than a path may be.
  [[nodiscard]] std::optional<std::string> replaced(std::string_view text) const;

 private:
  std::map<std::string, std::string, std::less<>> of_user_;
  std::map<std::string, std::optional<std::string>, std::less<>> of_steps_;
};

}  // namespace sandfleet
