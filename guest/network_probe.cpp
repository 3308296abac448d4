#include "guest/network_probe.hpp"

#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "os/error.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

constexpr timeval kConnectTime{.tv_sec = 1, .tv_usec = 0};  // If the block drops packets, every start waits this long.
constexpr timeval kAnswerTime{.tv_sec = 3, .tv_usec = 0};
constexpr auto kTimeToBlock = 3s;

// A firewall may accept a connection and then drop it, so only an answer counts.
bool answers(const ProbeTarget& target) {
  sockaddr_storage address{};
  const std::size_t size = std::min(target.socket_address.size(), sizeof address);
  std::memcpy(&address, target.socket_address.data(), size);
  const UniqueFd socket(checked(::socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  checked(::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kConnectTime, sizeof kConnectTime), "setsockopt");
  checked(::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &kAnswerTime, sizeof kAnswerTime), "setsockopt");
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(size)) != 0)
    return false;
  const std::string request = "HEAD / HTTP/1.0\r\nHost: " + target.host + "\r\n\r\n";
  char first = 0;
  return ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) > 0 &&
         ::recv(socket.get(), &first, 1, 0) == 1;
}

}  // namespace

bool await_network_block(const ProbeTarget& target) {
  const auto until = std::chrono::steady_clock::now() + kTimeToBlock;
  while (answers(target)) {
    if (std::chrono::steady_clock::now() >= until) return false;
    std::this_thread::sleep_for(200ms);
  }
  return true;
}

}  // namespace sandfleet
