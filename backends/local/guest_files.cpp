// ccache:disable
#include "backends/local/guest_files.hpp"

// clang-format off
#define SANDFLEET_EMBED(name, file)                                                                        \
  asm(".pushsection .rodata\n" #name "_begin: .incbin \"" file "\"\n" #name "_end:\n.popsection");         \
  extern "C" [[gnu::visibility("hidden")]] const char name##_begin[];                                      \
  extern "C" [[gnu::visibility("hidden")]] const char name##_end[];                                        \
  std::string_view sandfleet::guest_files::name() { return {&name##_begin[0], &name##_end[0]}; }
// clang-format on

SANDFLEET_EMBED(supervisor, "sandfleet_guest")
SANDFLEET_EMBED(python_module, "libsandfleet_python_module.so")
SANDFLEET_EMBED(python_runner, "runner.py")
SANDFLEET_EMBED(node_runner, "runner.js")
SANDFLEET_EMBED(bash_runner, "runner.sh")
