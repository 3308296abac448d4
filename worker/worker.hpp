#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

namespace sandfleet {

struct WorkerOptions {
  std::string data_folder;
  // The `backends.local.sandbox_uid` of the worker's own config. A daemon with fewer rights than the worker cannot
  // choose another.
  std::optional<uid_t> sandbox_uid;
  // Whether the worker exits as soon as it holds nothing for a daemon. Otherwise an empty worker waits on.
  bool is_transient = false;
};

// Runs the worker: the process that owns a machine's sandboxes, and the only one that needs privilege. It serves one
// daemon at a time, and holds the kept sandboxes and the listening socket from one daemon to the next. It returns once
// it has saved every kept sandbox: when a daemon or a signal tells it to stop, or when no daemon has come back in time.
//
// Call it while the process has one thread. `on_listening` is called once daemons can connect. Throws if the worker
// cannot start.
void run_worker(const WorkerOptions& options, const std::function<void()>& on_listening);

}  // namespace sandfleet
