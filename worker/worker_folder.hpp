#pragma once

#include <sys/types.h>

#include <string>

#include "os/unique_fd.hpp"

namespace sandfleet {

// A worker's claim on a data folder, which it holds to its end. The worker's own files are in a subfolder, which
// becomes the current directory: `worker/` with root, and `worker-rootless/` without.
//
// The data folder may belong to an unprivileged daemon. So a worker with root touches the rest of it only as its owner,
// and refuses a subfolder that anyone else could have written.
class WorkerFolder {
 public:
  // Throws if another worker has the folder.
  explicit WorkerFolder(const std::string& data_folder);
  WorkerFolder(const WorkerFolder&) = delete;
  WorkerFolder& operator=(const WorkerFolder&) = delete;
  // Removes the socket's name.
  ~WorkerFolder();

  // Starts to listen for daemons.
  [[nodiscard]] UniqueFd listen() const;
  // A path to the subfolder of the other kind of worker, which may not exist.
  [[nodiscard]] std::string other_subfolder() const;

 private:
  UniqueFd data_folder_;
  uid_t owner_ = 0;
  UniqueFd lock_;
};

}  // namespace sandfleet
