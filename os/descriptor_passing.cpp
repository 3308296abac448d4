#include "os/descriptor_passing.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace sandfleet {
namespace {

struct ControlBuffer {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int) * kMaxPassedDescriptors)> bytes{};
};

}  // namespace

ssize_t send_with_descriptors(int socket, std::span<const std::byte> message, std::span<const int> descriptors,
                              int flags) {
  if (descriptors.size() > kMaxPassedDescriptors) {
    errno = EINVAL;
    return -1;
  }
  iovec data{const_cast<std::byte*>(message.data()), message.size()};
  ControlBuffer control;
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  if (!descriptors.empty()) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &header, flags | MSG_NOSIGNAL));
}

ssize_t receive_with_descriptors(int socket, std::span<std::byte> message, PassedDescriptors& descriptors, int flags) {
  iovec data{message.data(), message.size()};
  ControlBuffer control;
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.bytes.data(), .msg_controllen = control.bytes.size()};
  const ssize_t size = TEMP_FAILURE_RETRY(::recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC));
  const cmsghdr* rights = size < 0 ? nullptr : CMSG_FIRSTHDR(&header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return size;

  const std::size_t count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
  for (std::size_t i = 0; i < count; ++i) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + (i * sizeof fd), sizeof fd);
    descriptors[i].reset(fd);
  }
  return size;
}

}  // namespace sandfleet
