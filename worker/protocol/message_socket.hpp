#pragma once

// Asio 1.81 needs <utility> to be included first.
#include <utility>
// This line keeps clang-format from reordering the includes.
#include <boost/asio/posix/stream_descriptor.hpp>
#include <deque>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "async/task.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

struct Message {
  nlohmann::json fields = nlohmann::json::object();
  UniqueFd descriptor;  // Not set if none was sent, or if the receiver had no room for one more.
};

// Carries messages over a stream socket. Each is its size in four little-endian bytes, a byte that says whether a
// descriptor goes with it, and its fields in CBOR. The socket's reader and its pending write share ownership.
class MessageSocket : public std::enable_shared_from_this<MessageSocket> {
 public:
  MessageSocket(const Executor& executor, UniqueFd socket) : socket_(executor, socket.release()) {}

  // Writes at once if the socket has room, and otherwise in the background. Does nothing once the peer is gone.
  void send(Message message);
  // Returns nothing once the peer is gone, or has sent something that is no message.
  [[nodiscard]] Task<std::optional<Message>> receive();
  void close();

 private:
  struct Outgoing {
    std::string bytes;
    UniqueFd descriptor;
  };
  // A descriptor, with the part of the stream that came in the same read. Its message begins within that part.
  struct Passed {
    UniqueFd descriptor;
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };

  void write_queued();
  [[nodiscard]] bool read_some();
  [[nodiscard]] std::optional<Message> take_message();

  asio::posix::stream_descriptor socket_;
  std::deque<Outgoing> outgoing_;
  std::string unread_;
  std::uint64_t taken_bytes_ = 0;  // The position of `unread_` in the stream.
  std::deque<Passed> passed_;
};

}  // namespace sandfleet
