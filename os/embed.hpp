#pragma once

#include <string_view>

// Defines `std::string_view scope::name()`, which returns the bytes of a file on the assembler's include path. ccache
// cannot see that file, so a source that uses the macro must start with a "ccache:disable" comment.
// clang-format off
#define SANDFLEET_EMBED(scope, name, file)                                                                 \
  asm(".pushsection .rodata\n" #name "_begin: .incbin \"" file "\"\n" #name "_end:\n.popsection");         \
  extern "C" [[gnu::visibility("hidden")]] const char name##_begin[];                                      \
  extern "C" [[gnu::visibility("hidden")]] const char name##_end[];                                        \
  std::string_view scope::name() { return {&name##_begin[0], &name##_end[0]}; } /* NOLINT(bugprone-macro-parentheses) */
// clang-format on
