// Runs CRIU, through its RPC protocol (images/rpc.proto in its source). Unlike its command line, that lets the caller
// act between CRIU's stages.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "worker/bases/forked_child.hpp"

namespace sandfleet {

// The processes could not be saved or restored. Their files are not affected.
class CheckpointFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The path of this host's CRIU, or an empty string if it has none or SANDFLEET_CRIU is empty.
[[nodiscard]] std::string find_criu();

// What CRIU is asked to do. Paths are as CRIU sees them.
struct CriuRequest {
  bool is_restore = false;
  std::string images;
  std::vector<std::string> externals;     // In the form of CRIU's --external.
  std::vector<std::string> passed_files;  // The external files for which CRIU was started with descriptors, in order.
  bool locks_network = false;
  pid_t pid = 0;        // For a dump: the first process.
  std::string freezer;  // For a dump: the cgroup that holds all processes frozen. They are left so.
  // For a dump: where to search for the files that inotify watches, as an overlay cannot name a file by its handle.
  std::vector<std::string> watched_trees;
  std::string root;  // For a restore.
};

// One run of CRIU, for one request. It is killed with this object. The calls block, and throw CheckpointFailure if CRIU
// fails.
class Criu {
 public:
  // Forks, has the child call `prepare`, and executes `program` there. `prepare` is as for fork_child.
  Criu(const std::string& program, std::vector<UniqueFd> passed_files, const std::function<void()>& prepare);
  Criu(const Criu&) = delete;
  ~Criu();

  void send(const CriuRequest& request);

  // Lets CRIU go on until it reaches `stage`, such as "pre-resume", where it waits. An empty `stage` is its end.
  void run_until(std::string_view stage);

  // The first restored process, in CRIU's own PID namespace. Known from the stage "setup-namespaces".
  [[nodiscard]] pid_t restored_pid() const { return restored_pid_; }
  [[nodiscard]] pid_t pid() const { return child_.pid; }

 private:
  [[noreturn]] void fail(std::string cause) const;

  UniqueFd socket_;
  UniqueFd log_;
  ForkedChild child_;
  pid_t restored_pid_ = 0;
  bool is_waiting_ = false;
};

}  // namespace sandfleet
