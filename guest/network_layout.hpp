// What spawn_network.cpp prepares in a sandbox's network namespace, and the supervisor then finds there.
#pragma once

#include <cstdint>

namespace sandfleet::layout {

// The name server is where resolvers look if a root has no /etc/resolv.conf. The listeners for caught connections have
// its port too, so as to occupy no other.
inline constexpr const char* kNameServer = "127.0.0.1";
inline constexpr std::uint16_t kNameServerPort = 53;

// 198.18.0.0/16 is set aside for testing networks, so no server on the internet has such an address. In host order.
inline constexpr std::uint32_t kOwnAddress = 0xc612'0001;    // 198.18.0.1, the sandbox itself.
inline constexpr std::uint32_t kFirstStandIn = 0xc612'0002;  // The rest stand in for names.
inline constexpr std::uint32_t kLastStandIn = 0xc612'fffe;

// The descriptors that the supervisor inherits. Those for IPv6 are closed if the kernel has no IPv6.
inline constexpr int kNameServerFd = 20;
inline constexpr int kIpv4RawFd = 21;
inline constexpr int kIpv4ListenerFd = 22;
inline constexpr int kIpv6RawFd = 23;
inline constexpr int kIpv6ListenerFd = 24;
// In place of all those, where the kernel cannot catch connections: a file with a SpawnReport of the cause.
inline constexpr int kNetworkFailureFd = 25;

// The mark on the packets that the supervisor sends through its raw sockets.
inline constexpr std::uint32_t kSupervisorMark = 1;

}  // namespace sandfleet::layout
