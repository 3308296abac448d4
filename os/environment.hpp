#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace sandfleet {

// An empty variable counts as unset.
[[nodiscard]] inline std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here changes the environment.
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace sandfleet
