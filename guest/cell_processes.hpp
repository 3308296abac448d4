#pragma once

#include <sys/types.h>

#include <vector>

namespace sandfleet {

// Interrupts the processes that a context's latest cell started, and spares those that earlier cells left running, such
// as a server. All of them are in the process group of the context's interpreter, which is called its kernel, as in
// Jupyter. The kernel's ProcessStream owns this object.
class CellProcesses {
 public:
  // Records the processes that exist now, which therefore do not belong to the new cell.
  void begin_cell();
  void interrupt(pid_t kernel) const;

 private:
  [[nodiscard]] bool is_of_cell(pid_t pid, pid_t kernel) const;

  std::vector<pid_t> earlier_;  // Sorted.
};

}  // namespace sandfleet
