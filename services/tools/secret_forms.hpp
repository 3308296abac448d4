// The forms in which a program may print a secret.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace sandfleet {

// An encoded or normalized form that is shorter than this would match by chance, and is not searched for.
inline constexpr std::size_t kLeastFormBytes = 8;

// How many layers of escapes are undone, as for JSON inside JSON inside a URL.
inline constexpr int kMostEscapeLayers = 8;

// The strings to search for in order to find a set of secrets.
struct SecretForms {
  void add(const std::string& secret);

  std::vector<std::string> exact;       // Searched for byte for byte.
  std::vector<std::string> normalized;  // Searched for in normalized text, with any number of layers of escapes undone.
};

}  // namespace sandfleet
