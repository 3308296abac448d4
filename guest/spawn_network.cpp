#include "guest/spawn_network.hpp"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "guest/spawn_step.hpp"

namespace sandfleet {

void set_up_network(const SpawnRequest& /*request*/) {
  const UniqueFd socket(must(::socket(AF_INET, SOCK_DGRAM, 0), "opening a socket"));
  ifreq interface{};
  std::string_view("lo").copy(interface.ifr_name, IFNAMSIZ - 1);
  interface.ifr_flags = IFF_UP;
  must(::ioctl(socket.get(), SIOCSIFFLAGS, &interface), "raising the loopback interface");
}

}  // namespace sandfleet
