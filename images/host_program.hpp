#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

// One run of a program of the host, such as skopeo, as root.
struct HostProgram {
  std::string failure;  // What the error begins with if the program fails.
  std::vector<std::string> words;
  std::filesystem::path folder;  // The only place where the program can write.
  bool has_network = false;
  std::string input;  // Its standard input, which is a file in memory.
  std::function<void(std::string_view)> on_output;
  std::function<void()> on_tick;  // Called about twenty times a second.
};

// Runs the program in bubblewrap, so that its mounts and processes end with it. If a callback throws, the program is
// killed. If the program fails, the error has the last line of what it said.
void run_host_program(const HostProgram& call);

}  // namespace sandfleet
