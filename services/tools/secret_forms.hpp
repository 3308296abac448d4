// The forms in which a program may print a secret.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace sandfleet {

// An encoded or respelled form that is shorter than this would turn up by chance.
inline constexpr std::size_t kLeastFormBytes = 8;

// How many layers of escapes are undone, as for JSON inside JSON inside a URL.
inline constexpr int kMostEscapeLayers = 8;

struct SecretForms {
  void add(const std::string& secret);

  std::vector<std::string> exact;  // To be found byte for byte.
  std::vector<std::string> plain;  // To be found in a text's plain spelling, with any number of its layers undone.
};

}  // namespace sandfleet
