#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <string>
#include <string_view>
#include <vector>

// Draws for the body of an RC_GTEST_PROP. They shrink, and a failure prints them.
namespace sandfleet::test {

// Both ends included, and not narrowed for the early cases as rapidcheck's own ranges are.
inline int draw(int least, int most) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1)); }

inline std::string draw_bytes() { return *rc::gen::container<std::string>(rc::gen::arbitrary<char>()); }

// Up to `most` of the `parts`, joined.
inline std::string draw_text(const std::vector<std::string_view>& parts, int most) {
  std::string text;
  for (int left = draw(0, most); left > 0; --left) text += parts[draw(0, static_cast<int>(parts.size()) - 1)];
  return text;
}

// Removes from 1 to `most` bytes from the front of `rest`.
inline std::string_view draw_chunk(std::string_view& rest, int most) {
  const std::string_view chunk = rest.substr(0, draw(1, most));
  rest.remove_prefix(chunk.size());
  return chunk;
}

}  // namespace sandfleet::test
