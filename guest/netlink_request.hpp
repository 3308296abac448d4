#pragma once

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Builds netlink messages and sends them to the kernel together. It neither allocates nor throws, so the steps of
// spawn_sandbox.cpp can use it. Attributes belong to the latest message.
class NetlinkRequest {
 public:
  template <typename Header>
  void begin_message(int type, int flags, const Header& header) {
    message_at_ = size_;
    const nlmsghdr first{.nlmsg_type = static_cast<std::uint16_t>(type),
                         .nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | flags)};
    append(&first, sizeof first);
    append(&header, sizeof header);
  }

  void add_bytes(int type, const void* value, std::size_t size) {
    const nlattr header{static_cast<std::uint16_t>(sizeof(nlattr) + size), static_cast<std::uint16_t>(type)};
    append(&header, sizeof header);
    append(value, size);
  }

  template <typename Value>
  void add(int type, const Value& value) {
    add_bytes(type, &value, sizeof value);
  }
  void add_big_endian(int type, std::uint32_t number) { add(type, htonl(number)); }
  void add_text(int type, const char* text) { add_bytes(type, text, std::strlen(text) + 1); }

  // Adds an attribute that contains those that `fill` adds.
  template <typename Fill>
  void nest(int type, Fill fill) {
    const std::size_t start = size_;
    const nlattr header{0, static_cast<std::uint16_t>(type | NLA_F_NESTED)};
    append(&header, sizeof header);
    fill();
    set_length<std::uint16_t>(start);
  }

  // Returns 0, or -1 with errno set to the kernel's first objection.
  [[nodiscard]] int send(int protocol) const {
    errno = EMSGSIZE;
    if (has_overflowed_) return -1;
    const UniqueFd socket(::socket(AF_NETLINK, SOCK_RAW, protocol));
    if (!socket || ::send(socket.get(), bytes_.data(), size_, 0) < 0) return -1;
    // The kernel has handled the messages by now, and it answers only those that failed.
    struct {
      nlmsghdr header;
      nlmsgerr body;
    } answer{};
    if (::recv(socket.get(), &answer, sizeof answer, MSG_DONTWAIT) < 0) return errno == EAGAIN ? 0 : -1;
    errno = -answer.body.error;
    return -1;
  }

 private:
  void append(const void* data, std::size_t size) {
    has_overflowed_ = has_overflowed_ || size_ + NLMSG_ALIGN(size) > bytes_.size();
    if (has_overflowed_) return;
    std::memcpy(bytes_.data() + size_, data, size);
    size_ += NLMSG_ALIGN(size);
    set_length<std::uint32_t>(message_at_);
  }

  // A message and an attribute both begin with their length.
  template <typename Length>
  void set_length(std::size_t start) {
    const auto length = static_cast<Length>(size_ - start);
    if (!has_overflowed_) std::memcpy(bytes_.data() + start, &length, sizeof length);
  }

  std::array<char, 4096> bytes_{};
  std::size_t size_ = 0;
  std::size_t message_at_ = 0;
  bool has_overflowed_ = false;
};

}  // namespace sandfleet
