#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
// Asio 1.81 needs <utility> first.
#include <boost/asio/generic/stream_protocol.hpp>

#include "async/task.hpp"

namespace sandfleet {

using StreamSocket = asio::generic::stream_protocol::socket;

// A connection, whatever carries it. One read and one write may be under way at a time, and both must complete before
// the stream is destroyed.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Returns no bytes when the peer has ended its output, and nothing if the connection has failed. The bytes are valid
  // until the next read.
  [[nodiscard]] virtual Task<std::optional<std::string_view>> read() = 0;

  // Completes when the connection has room for more. Returns false if it has failed.
  [[nodiscard]] virtual Task<bool> write(std::string_view bytes) = 0;

  // Fails the operations under way, and all later ones.
  virtual void close() = 0;

  // Not null if the stream is a plain socket, which the caller may then use directly.
  [[nodiscard]] virtual StreamSocket* socket() { return nullptr; }
};

}  // namespace sandfleet
