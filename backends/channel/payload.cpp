// ccache:disable
#include "backends/channel/payload.hpp"

#include <array>

#include "guest/layout.hpp"
#include "os/embed.hpp"

namespace sandfleet::embedded {
std::string_view supervisor();
std::string_view python_module();
std::string_view python_runner();
std::string_view node_runner();
std::string_view bash_runner();
std::string_view python_kernel();
std::string_view python_link();
std::string_view python_loop();
std::string_view python_ipython();
std::string_view python_plain();
std::string_view python_figures();
std::string_view python_charts();
std::string_view python_display();
std::string_view python_browser();
std::string_view node_kernel();
std::string_view node_random();
std::string_view node_reseed();
std::string_view node_reader();
std::string_view node_typescript();
std::string_view bash_kernel();
std::string_view r_kernel();
std::string_view java_kernel();
}  // namespace sandfleet::embedded

SANDFLEET_EMBED(sandfleet::embedded, supervisor, "sandfleet_guest")
SANDFLEET_EMBED(sandfleet::embedded, python_module, "libsandfleet_python_module.so")
SANDFLEET_EMBED(sandfleet::embedded, python_runner, "runner.py")
SANDFLEET_EMBED(sandfleet::embedded, node_runner, "runner.js")
SANDFLEET_EMBED(sandfleet::embedded, bash_runner, "runner.sh")
SANDFLEET_EMBED(sandfleet::embedded, python_kernel, "sandfleet_kernel.py")
SANDFLEET_EMBED(sandfleet::embedded, python_link, "sandfleet_link.py")
SANDFLEET_EMBED(sandfleet::embedded, python_loop, "sandfleet_loop.py")
SANDFLEET_EMBED(sandfleet::embedded, python_ipython, "sandfleet_ipython.py")
SANDFLEET_EMBED(sandfleet::embedded, python_plain, "sandfleet_plain.py")
SANDFLEET_EMBED(sandfleet::embedded, python_figures, "sandfleet_figures.py")
SANDFLEET_EMBED(sandfleet::embedded, python_charts, "sandfleet_charts.py")
SANDFLEET_EMBED(sandfleet::embedded, python_display, "sandfleet_display.py")
SANDFLEET_EMBED(sandfleet::embedded, python_browser, "sandfleet_browser.py")
SANDFLEET_EMBED(sandfleet::embedded, node_kernel, "kernel.js")
SANDFLEET_EMBED(sandfleet::embedded, node_random, "kernel_random.js")
SANDFLEET_EMBED(sandfleet::embedded, node_reseed, "libsandfleet_node_reseed.so")
SANDFLEET_EMBED(sandfleet::embedded, node_reader, "kernel_reader.js")
SANDFLEET_EMBED(sandfleet::embedded, node_typescript, "kernel_typescript.js")
SANDFLEET_EMBED(sandfleet::embedded, bash_kernel, "kernel.sh")
SANDFLEET_EMBED(sandfleet::embedded, r_kernel, "kernel.R")
SANDFLEET_EMBED(sandfleet::embedded, java_kernel, "Kernel.java")

namespace sandfleet {

std::span<const PayloadFile> guest_payload() {
  static const auto files =
      std::to_array<PayloadFile>({{layout::kGuest, embedded::supervisor(), true},
                                  {"/sandfleet/_sandfleet.abi3.so", embedded::python_module()},
                                  {layout::kPythonRunner, embedded::python_runner()},
                                  {layout::kNodeRunner, embedded::node_runner()},
                                  {layout::kBashRunner, embedded::bash_runner()},
                                  {layout::kPythonKernel, embedded::python_kernel()},
                                  {"/sandfleet/sandfleet_link.py", embedded::python_link()},
                                  {"/sandfleet/sandfleet_loop.py", embedded::python_loop()},
                                  {"/sandfleet/sandfleet_ipython.py", embedded::python_ipython()},
                                  {"/sandfleet/sandfleet_plain.py", embedded::python_plain()},
                                  {"/sandfleet/sandfleet_figures.py", embedded::python_figures()},
                                  {"/sandfleet/sandfleet_charts.py", embedded::python_charts()},
                                  {"/sandfleet/sandfleet_display.py", embedded::python_display()},
                                  {"/sandfleet/sandfleet_browser.py", embedded::python_browser()},
                                  {layout::kNodeKernel, embedded::node_kernel()},
                                  {"/sandfleet/kernel_random.js", embedded::node_random()},
                                  {"/sandfleet/reseed.node", embedded::node_reseed()},
                                  {"/sandfleet/kernel_reader.js", embedded::node_reader()},
                                  {"/sandfleet/kernel_typescript.js", embedded::node_typescript()},
                                  {layout::kBashKernel, embedded::bash_kernel()},
                                  {layout::kRKernel, embedded::r_kernel()},
                                  {layout::kJavaKernel, embedded::java_kernel()}});
  return files;
}

}  // namespace sandfleet
