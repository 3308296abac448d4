#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace sandfleet::test {

// Each fuzzer defines this function.
void fuzz(std::string_view bytes);

inline void must_hold(bool holds) {
  if (!holds) std::abort();
}

}  // namespace sandfleet::test

// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers): one file in each program includes it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sandfleet::test::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
