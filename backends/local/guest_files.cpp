// ccache:disable
#include "backends/local/guest_files.hpp"

#include "os/embed.hpp"

SANDFLEET_EMBED(sandfleet::guest_files, supervisor, "sandfleet_guest")
SANDFLEET_EMBED(sandfleet::guest_files, python_module, "libsandfleet_python_module.so")
SANDFLEET_EMBED(sandfleet::guest_files, python_runner, "runner.py")
SANDFLEET_EMBED(sandfleet::guest_files, node_runner, "runner.js")
SANDFLEET_EMBED(sandfleet::guest_files, bash_runner, "runner.sh")
