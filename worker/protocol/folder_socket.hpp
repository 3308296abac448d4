// The Unix socket in a data folder, at which its worker listens.
#pragma once

#include <sys/socket.h>

#include "os/unique_fd.hpp"

namespace sandfleet {

// `data_folder` is a descriptor, so the folder's path may be longer than a socket's address allows.

// Replaces any earlier socket. Only the caller's file system uid, and root, can connect. Throws std::system_error.
[[nodiscard]] UniqueFd listen_in_folder(int data_folder);
// Returns no descriptor if no worker listens. Throws std::system_error for any other failure.
[[nodiscard]] UniqueFd connect_in_folder(int data_folder);

// The process at the other end of a connected socket.
[[nodiscard]] ucred peer_of(int socket);

}  // namespace sandfleet
