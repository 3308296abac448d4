#include "worker/protocol/folder_socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/protocol/protocol.hpp"

namespace sandfleet {
namespace {

sockaddr_un address_in(int folder) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(static_cast<char*>(address.sun_path), "{}/{}", path_of_descriptor(folder), protocol::kSocketName);
  return address;
}

UniqueFd open_unix_socket() { return UniqueFd(checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")); }

}  // namespace

UniqueFd listen_in_folder(int data_folder) {
  UniqueFd socket = open_unix_socket();
  checked(::fchmod(socket.get(), 0600), "fchmod");  // The socket's file takes this mode.
  ::unlinkat(data_folder, protocol::kSocketName, 0);
  const sockaddr_un address = address_in(data_folder);
  checked(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), protocol::kSocketName);
  checked(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

UniqueFd connect_in_folder(int data_folder) {
  UniqueFd socket = open_unix_socket();
  const sockaddr_un address = address_in(data_folder);
  const int result = ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  if (result < 0 && (errno == ENOENT || errno == ECONNREFUSED)) return {};
  checked(result, protocol::kSocketName);
  return socket;
}

ucred peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  checked(::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "SO_PEERCRED");
  return peer;
}

}  // namespace sandfleet
