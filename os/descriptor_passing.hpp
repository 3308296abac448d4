#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <span>

#include "os/unique_fd.hpp"

// Sends and receives messages with file descriptors over a Unix socket. The functions neither allocate nor throw, so a
// vfork child may call them. They return what sendmsg and recvmsg return.
namespace sandfleet {

inline constexpr std::size_t kMaxPassedDescriptors = 5;
using PassedDescriptors = std::array<UniqueFd, kMaxPassedDescriptors>;

ssize_t send_with_descriptors(int socket, std::span<const std::byte> message, std::span<const int> descriptors,
                              int flags);

ssize_t receive_with_descriptors(int socket, std::span<std::byte> message, PassedDescriptors& descriptors, int flags);

}  // namespace sandfleet
