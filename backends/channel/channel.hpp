#pragma once

#include <utility>
// Asio 1.81 needs <utility> to be included first.
#include <boost/asio/posix/stream_descriptor.hpp>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "async/condition.hpp"
#include "async/pacing.hpp"
#include "guest/frame.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// The daemon's end of a guest's channel, whose protocol is in guest/frame.hpp. It sorts frames into streams and applies
// flow control: whatever the guest sends, at most one window of data is buffered for each open stream. The sandbox and
// its streams share ownership, so a stream can outlive its sandbox.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  struct Message {
    FrameType type;
    std::string payload;
  };

  // One operation on the channel. Destroying an unfinished stream tells the guest to drop it. Streams are numbered from
  // 0, and must send their first frames in the order in which they were opened.
  class Stream {
   public:
    explicit Stream(std::shared_ptr<Channel> channel);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream();

    // These queue behind earlier data, which may be waiting for credit.
    void send(FrameType type, std::string payload = {});
    void send_data(std::string_view bytes);

    // As `send_data` without a copy, so `bytes` must outlive the stream.
    void send_borrowed_data(std::string_view bytes);

    // Declares the guest's `data` to be plain bytes, whose small frames may be joined. A window of one-byte messages
    // would otherwise take many times its size in memory.
    void join_data() { joins_data_ = true; }

    [[nodiscard]] std::size_t unsent_bytes() const { return unsent_bytes_; }

    [[nodiscard]] bool may_have_lost_frames() const { return channel_->may_have_lost_frames_; }

    // Sends at once, ahead of any queued data.
    void send_now(FrameType type, std::string_view payload);

    // Returns nothing on `stop`, or once the channel has closed and every earlier message has been received.
    [[nodiscard]] Task<std::optional<Message>> receive(std::stop_token stop = {});

    // Waits until no data is waiting for credit. Returns false if the stream finishes, the channel closes or `stop` is
    // requested.
    [[nodiscard]] Task<bool> await_sent(std::stop_token stop);

   private:
    friend Channel;
    struct Outgoing {
      FrameType type;
      std::string owned;
      std::string_view borrowed;  // If not empty, this is the payload instead of `owned`.
    };

    void deliver(const Frame& frame);
    [[nodiscard]] bool join_to_last(const Frame& frame);
    void send_what_credit_allows();

    std::shared_ptr<Channel> channel_;
    std::uint32_t id_;
    std::deque<Outgoing> outgoing_;
    std::size_t unsent_bytes_ = 0;
    std::size_t credit_ = kWindowBytes;
    std::deque<Message> incoming_;
    ReceiveWindow window_;
    Pacer pacer_;  // Counts the messages that were received without a wait between them.
    Condition changed_;
    bool joins_data_ = false;
    bool has_started_ = false;
    bool has_half_closed_ = false;
    bool has_finished_ = false;
  };

  explicit Channel(asio::posix::stream_descriptor socket) : socket_(std::move(socket)) {}

  // For a channel that was made before its socket: sends the frames so far. Closes `socket` if the channel has ended.
  void connect(UniqueFd socket);
  // Sends what has been written, and nothing after it. `serve` then ends.
  void hang_up();

  // Reads until the guest is gone. Throws ProtocolError if the guest breaks the protocol.
  [[nodiscard]] Task<> serve();

  // Tells the streams that nothing more will come. `may_have_lost_frames` means that the guest may have acted on a
  // request whose answer never arrived.
  void close(bool may_have_lost_frames);

 private:
  void write(const Frame& frame);
  void flush();

  asio::posix::stream_descriptor socket_;
  std::map<std::uint32_t, Stream*> streams_;
  std::uint32_t next_stream_ = 0;
  std::string queued_;
  std::string being_written_;
  bool is_flushing_ = false;
  bool is_closed_ = false;
  bool has_hung_up_ = false;
  bool may_have_lost_frames_ = false;
};

}  // namespace sandfleet
