#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// What the daemon and a guest say to each other. A frame is a version byte, a type byte, then a stream id and a
// payload size of four bytes each, little-endian, then the payload.
//
// The daemon opens a stream by using an id above all earlier ones. The guest closes it with `exited`, `end` or
// `failed`. Frames for a closed stream are ignored.
namespace sandfleet {

inline constexpr std::uint8_t kFrameVersion = 1;
inline constexpr std::size_t kMaxPayloadBytes = std::size_t{512} * 1024;
inline constexpr std::size_t kDataChunkBytes = std::size_t{64} * 1024;

// The data that a stream may have sent, in each direction, and not yet had `credit` for.
inline constexpr std::size_t kWindowBytes = std::size_t{256} * 1024;

enum class FrameType : std::uint8_t {
  // Either way.
  data = 1,  // A file's bytes, a process's input, or its standard output.
  end,       // No more `data`. With a payload, it also closes a connection to the proxy.
  credit,    // {bytes} more may be sent.
  // To the guest.
  put_file,      // {mode, path}: `data` goes to this file until the next `put_file` or `start`.
  start,         // {use the standby, argv, NAME=value list}
  signal,        // {number}
  get_file,      // {most bytes, path}
  close,         // The daemon has lost interest in the stream.
  command,       // As `start`, then {folder, terminal's columns, rows}. No terminal has 0 columns.
  resize,        // {columns, rows}
  write_file,    // {path}: `data` up to `end` replaces this file.
  file_request,  // {FileOperation, path, destination, depth}, answered by entries as `data`.
  watch,         // {path, recursive}, answered by `started` and then events as `data`.
  accept,        // Answered by `started` when a program connects to the proxy's port. `data` then goes both ways.
  connect,       // {address, port} on the sandbox's loopback. Answered as `accept` is, or by `failed`.
  // To the daemon.
  ready,       // On stream 0.
  started,     // Sent before the process can run, so without it no code has. A command's has {pid}.
  error_data,  // A process's standard error.
  exited,      // {code, plus kSignalled if a signal ended it}
  failed,      // {GuestFailure, cause, errno}. On stream 0, in place of `ready`.
};

inline constexpr std::uint32_t kSignalled = 0x100;
inline constexpr std::uint32_t kAnySize = 0xffff'ffff;  // As the most bytes of `get_file`.

enum class GuestFailure : std::uint8_t { file = 1, standby_died };

struct Frame {
  FrameType type;
  std::uint32_t stream;
  std::string_view payload;
};

class ProtocolError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void append_frame(std::string& out, const Frame& frame);

class FrameDecoder {
 public:
  // Ends the life of the frames returned so far.
  void feed(std::string_view bytes);

  // Throws ProtocolError as soon as a header is wrong.
  [[nodiscard]] std::optional<Frame> next();

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
};

class PayloadWriter {
 public:
  PayloadWriter& number(std::uint32_t value);
  PayloadWriter& wide_number(std::uint64_t value) {
    return number(static_cast<std::uint32_t>(value)).number(static_cast<std::uint32_t>(value >> 32));
  }
  PayloadWriter& text(std::string_view value);
  PayloadWriter& list(const std::vector<std::string>& values);
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Throws ProtocolError when the payload runs out.
class PayloadReader {
 public:
  explicit PayloadReader(std::string_view payload) : rest_(payload) {}
  std::uint32_t number();
  std::uint64_t wide_number();
  std::string text();
  std::vector<std::string> list();
  [[nodiscard]] bool is_done() const { return rest_.empty(); }
  [[nodiscard]] std::size_t bytes_left() const { return rest_.size(); }

 private:
  std::string_view take(std::size_t size);

  std::string_view rest_;
};

// The receiving side of a window. Credit goes back in large steps, so a short run sends none.
class ReceiveWindow {
 public:
  // Throws ProtocolError if the sender had no credit for `bytes`.
  void receive(std::size_t bytes);

  // Returns the credit to send, often 0.
  [[nodiscard]] std::uint32_t consume(std::size_t bytes);

 private:
  std::size_t outstanding_ = 0;
  std::size_t consumed_ = 0;
};

}  // namespace sandfleet
