#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <initializer_list>
#include <utility>

namespace sandfleet {

// Turns on keep-alive probes for a TCP connection that may be silent for long, such as a warm guest's channel. A NAT
// then keeps its mapping, and a dead peer is noticed within 30 s. Also sets TCP_NODELAY.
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
