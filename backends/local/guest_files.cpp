// ccache:disable
#include "backends/local/guest_files.hpp"

#include "os/embed.hpp"

SANDFLEET_EMBED(sandfleet::guest_files, supervisor, "sandfleet_guest")
SANDFLEET_EMBED(sandfleet::guest_files, python_module, "libsandfleet_python_module.so")
SANDFLEET_EMBED(sandfleet::guest_files, python_runner, "runner.py")
SANDFLEET_EMBED(sandfleet::guest_files, node_runner, "runner.js")
SANDFLEET_EMBED(sandfleet::guest_files, bash_runner, "runner.sh")
SANDFLEET_EMBED(sandfleet::guest_files, python_kernel, "sandfleet_kernel.py")
SANDFLEET_EMBED(sandfleet::guest_files, python_display, "sandfleet_display.py")
SANDFLEET_EMBED(sandfleet::guest_files, node_kernel, "kernel.js")
