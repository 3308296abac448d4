// The stream framing of the Connect protocol, which E2B speaks. Each message follows one byte of flags and its size as
// four big-endian bytes.
#pragma once

#include <boost/endian/conversion.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

inline constexpr std::size_t kConnectHeaderBytes = 5;

struct ConnectFrame {
  char flags = 0;
  std::string_view message;
};

[[nodiscard]] inline std::string connect_frame(std::string_view message, char flags = 0) {
  std::string bytes(kConnectHeaderBytes, flags);
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&bytes[1]), static_cast<std::uint32_t>(message.size()));
  return bytes.append(message);
}

// Removes the first frame from `stream` and returns it. If that frame is incomplete, returns nothing and leaves
// `stream` unchanged.
[[nodiscard]] inline std::optional<ConnectFrame> take_connect_frame(std::string_view& stream) {
  if (stream.size() < kConnectHeaderBytes) return std::nullopt;
  const std::size_t size = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&stream[1]));
  if (size > stream.size() - kConnectHeaderBytes) return std::nullopt;
  const ConnectFrame frame{stream.front(), stream.substr(kConnectHeaderBytes, size)};
  stream.remove_prefix(kConnectHeaderBytes + size);
  return frame;
}

}  // namespace sandfleet
