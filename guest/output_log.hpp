#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "guest/guest_channel.hpp"

namespace sandfleet {

// At least the last 64 KiB of a command's output, for the next daemon. The command's ProcessStream owns the log.
class OutputLog {
 public:
  // `type` is `data` or `error_data`.
  void add(FrameType type, std::string_view bytes);
  // Sends what is kept, which is less than a window. Returns the number of bytes.
  std::size_t replay(GuestChannel& channel, std::uint32_t stream) const;
  [[nodiscard]] std::uint64_t dropped_bytes() const { return dropped_bytes_; }

 private:
  struct Piece {
    FrameType type;
    std::string bytes;

    [[nodiscard]] std::size_t weight() const { return sizeof *this + bytes.size(); }
  };

  std::deque<Piece> pieces_;
  std::size_t weight_ = 0;
  std::uint64_t dropped_bytes_ = 0;
};

}  // namespace sandfleet
