#include "cli/commands/template/own_scope.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "os/argument_list.hpp"
#include "os/files.hpp"
#include "worker/cgroups/cgroup_host.hpp"

namespace sandfleet {

void restart_in_own_scope() {
  if (::geteuid() != 0 || !std::filesystem::exists("/run/systemd/system")) return;
  const CgroupPath own = locate_cgroup(read_file("/proc/self/cgroup"), read_file("/proc/self/mountinfo"));
  if (!own.is_v2 || std::ranges::count(read_file(own.memory + "/cgroup.procs"), '\n') <= 1) return;

  std::vector<std::string> words{"/usr/bin/systemd-run",
                                 "--quiet",
                                 "--scope",
                                 "--collect",
                                 "--property=Delegate=yes",
                                 std::filesystem::read_symlink("/proc/self/exe")};
  std::istringstream arguments(read_file("/proc/self/cmdline"));
  std::string argument;
  std::getline(arguments, argument, '\0');  // The program's name.
  while (std::getline(arguments, argument, '\0')) words.push_back(argument);
  const std::vector<char*> argv = pointers_to(words);
  ::execv(argv[0], argv.data());  // If this fails, the build goes on to say what it lacks.
}

}  // namespace sandfleet
