#pragma once

#include <string>
#include <vector>

namespace sandfleet {

// The list that exec and posix_spawn take as arguments or as variables. It points into `words`, which must outlive it.
[[nodiscard]] inline std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace sandfleet
