#pragma once

#include <sys/types.h>

#include <vector>

namespace sandfleet {

// Tells the processes that a context's latest cell started from those that earlier cells left running, such as a
// server, which an interrupt must spare. All are in the process group that the context's kernel leads.
class CellProcesses {
 public:
  void begin_cell();
  void interrupt(pid_t kernel) const;

 private:
  [[nodiscard]] bool is_of_cell(pid_t pid, pid_t kernel) const;

  std::vector<pid_t> earlier_;  // Sorted.
};

}  // namespace sandfleet
