// A *file server* carries out clients' operations on one volume's files. It is the guest, with the volume as its root,
// so it shares the code of a sandbox's file operations, and no path or link can lead it anywhere else. Like a sandbox
// it has host ids, namespaces and a cgroup of its own, and the filter of system calls.
#pragma once

#include <vector>

#include "worker/bases/forked_child.hpp"

namespace sandfleet {

struct FileServerSetup {
  UniqueFd user_namespace;  // Maps the ids that the volume's files can have.
  UniqueFd volume;          // A detached mount, idmapped with that namespace.
  UniqueFd channel;
  std::vector<UniqueFd> cgroup_files;
};

// The server ends with its channel, and with the calling thread. The caller must reap it. Needs root, and blocks.
[[nodiscard]] ForkedChild start_file_server(const FileServerSetup& setup);

}  // namespace sandfleet
