#include "guest/cell_processes.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <string>
#include <system_error>

#include "guest/file_system.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// Returns the pids in order, or none if /proc cannot be read.
std::vector<pid_t> running_processes() try {
  std::vector<pid_t> pids;
  for (const std::string& name : names_in("/proc")) {
    pid_t pid = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), pid).ec == std::errc()) pids.push_back(pid);
  }
  std::ranges::sort(pids);
  return pids;
} catch (const std::system_error&) {
  return {};
}

// Returns 0 if the process has ended.
pid_t parent_of(pid_t pid) try {
  // The line begins "PID (NAME) STATE PARENT", and the name may hold any character.
  const std::string status = read_file("/proc/" + std::to_string(pid) + "/stat");
  const std::size_t at = std::min(status.rfind(')') + std::string_view(") S ").size(), status.size());
  pid_t parent = 0;
  std::from_chars(status.data() + at, status.data() + status.size(), parent);
  return parent;
} catch (const std::system_error&) {
  return 0;
}

}  // namespace

void CellProcesses::begin_cell() { earlier_ = running_processes(); }

// A new process does not belong to the cell if an earlier process started it, as when a server starts its workers.
bool CellProcesses::is_of_cell(pid_t pid, pid_t kernel) const {
  while (pid > 0 && !std::ranges::binary_search(earlier_, pid)) {
    pid = parent_of(pid);
    // A parent outside the kernel's group has adopted an orphan, which counts as the cell's.
    if (pid == kernel || ::getpgid(pid) != kernel) return true;
  }
  return false;
}

void CellProcesses::interrupt(pid_t kernel) const {
  // Parents come first, so that a shell does not go on to its next command when its child ends.
  for (const pid_t pid : running_processes()) {
    if (pid != kernel && ::getpgid(pid) == kernel && is_of_cell(pid, kernel)) ::kill(pid, SIGINT);
  }
}

}  // namespace sandfleet
