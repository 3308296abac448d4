#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The protocol of the channel between the daemon and a guest. A frame is a version byte, a type byte, then a stream id
// and a payload size of four bytes each, little-endian, then the payload.
//
// A stream is one operation, such as a process or a download. The daemon opens a stream by using an id above all
// earlier ones. The guest closes it with `exited`, `end` or `failed`. Frames for a closed stream are ignored.
//
// Guests outlive upgrades of the daemon. So a frame type keeps its number, and a payload gains fields only at its end.
// A guest ends at a frame type that it does not know, so a new type is sent only to a guest whose `ready` offers it.
namespace sandfleet {

inline constexpr std::uint8_t kFrameVersion = 1;
inline constexpr std::size_t kMaxPayloadBytes = std::size_t{512} * 1024;
inline constexpr std::size_t kDataChunkBytes = std::size_t{64} * 1024;

// Flow control: the most data that a stream may send in one direction before the receiver returns `credit`.
inline constexpr std::size_t kWindowBytes = std::size_t{256} * 1024;

// Braces in the comments list a payload's fields. `get_file`, `command`, `write_file`, `file_request` and `watch` may
// end with one more, the user to act as. The guest answers an unknown user with `failed` and EUSERS. For files, the
// user may be followed by {has root's access}.
enum class FrameType : std::uint8_t {
  // Either way.
  data = 1,  // A file's bytes, a process's input, or its standard output.
  end,       // No more `data` follows. With a payload, the frame also closes a proxied connection.
  credit,    // {bytes} more may be sent.
  // To the guest.
  put_file,      // {mode, path}: `data` goes to this file until the next `put_file` or `start`.
  start,         // {use the standby, argv, NAME=value list}
  signal,        // {number}
  get_file,      // {most bytes, path}
  close,         // The daemon abandons the stream.
  command,       // As `start`, then {folder, terminal's columns, rows}. 0 columns means no terminal.
  resize,        // {columns, rows}
  write_file,    // {path}: `data` up to `end` replaces this file. UploadOptions may come last.
  file_request,  // {FileOperation, path, destination, depth}, answered by entries as `data`. FileRights may come last.
  watch,         // {path, recursive}, answered by `started` and then events as `data`.
  accept,        // Answered by `started` when a program connects to the proxy's port. `data` then goes both ways.
  connect,       // {address, port} on the sandbox's loopback. Answered as `accept` is, or by `failed`.
  // To the daemon.
  ready,       // On stream 0: {how many processes there are to adopt, has a direct network, why it has none}. Each
               // field may be left out with those after it.
  started,     // For a run, sent before the program starts: without it, no code ran. For a command: {pid}.
  error_data,  // A process's standard error.
  exited,      // {code, plus kSignalled if a signal ended it}
  failed,      // {GuestFailure, cause, errno}. On stream 0, in place of `ready`.

  // To the guest, for a sandbox that outlives the daemon.
  keep,   // {seconds to wait for a daemon or 0 for ever, secret, work folder if it was replaced}, answered by `end`.
  note,   // {keeps output, text}: what the next daemon must know of a process. Only a process with a note is adopted.
  adopt,  // Takes over one process. Answered by `started` with {pid, wide bytes dropped, input ended, note, has
          // exited}, then by the output that was kept, and at once by `exited` if it has.

  // For a guest with a direct network (guest/direct_network.hpp). The daemon opens these streams in advance.
  lookup,      // Answered by `started` with {name} when a program asks for an address.
  intercept,   // {count, then the ports of the loopback that may be the host's, or 0 for all}. Answered by `started`
               // with {host, port} when a program connects. After a `yes`, `data` goes both ways, and an `end` from the
               // daemon resets the connection.
  verdict,     // {Verdict}: the daemon's answer to either `started`.
  half_close,  // Either way: no more `data` follows in this direction, and the stream stays open.
};

// Whether a name has an address, or a connection was made. `unknown` means that asking again may help.
enum class Verdict : std::uint8_t { no, yes, unknown };

inline constexpr std::uint32_t kSignalled = 0x100;
inline constexpr std::uint32_t kAnySize = 0xffff'ffff;  // As the size limit of `get_file`: no limit.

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

// Splits a byte stream into frames, however the bytes were divided in transit.
class FrameDecoder {
 public:
  // Invalidates the frames returned so far, whose payloads point into the buffer.
  void feed(std::string_view bytes);

  // Returns nothing until a frame is complete. Throws ProtocolError as soon as a header is invalid.
  [[nodiscard]] std::optional<Frame> next();

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
};

// Builds a payload. A number is four little-endian bytes, a text follows its size, and a list follows its length.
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

// Reads what a PayloadWriter wrote. Throws ProtocolError if the payload ends too early.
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

// The receiver's side of flow control. Credit goes back in large steps, so a short run sends none.
class ReceiveWindow {
 public:
  // Throws ProtocolError if the sender had no credit for `bytes`.
  void receive(std::size_t bytes);

  // Records that `bytes` have been processed. Returns the credit to send back, which is often 0.
  [[nodiscard]] std::uint32_t consume(std::size_t bytes);

 private:
  std::size_t outstanding_ = 0;
  std::size_t consumed_ = 0;
};

}  // namespace sandfleet
