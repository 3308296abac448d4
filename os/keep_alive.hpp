#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <initializer_list>
#include <utility>

namespace sandfleet {

// For a TCP connection that may be silent for long, such as a warm guest's channel. A NAT then does not forget it, and
// either end notices within 30 s that the other has gone.
inline void keep_alive(int socket) {
  const int yes = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &yes, sizeof yes);
  for (const auto& [option, value] : {std::pair{TCP_NODELAY, 1},
                                      {TCP_KEEPIDLE, 10},
                                      {TCP_KEEPINTVL, 5},
                                      {TCP_KEEPCNT, 4},
                                      {TCP_USER_TIMEOUT, 30'000}}) {
    ::setsockopt(socket, IPPROTO_TCP, option, &value, sizeof value);
  }
}

}  // namespace sandfleet
