#pragma once

#include <utility>
// Asio 1.81 needs the above first.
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

namespace sandfleet {

// The daemon's end of a guest's channel: frames sorted into streams, with flow control. Whatever the guest sends, it
// holds at most a window of data for each open stream.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  struct Message {
    FrameType type;
    std::string payload;
  };

  // Streams are numbered from 0, and must send their first frames in the order that they were opened.
  class Stream {
   public:
    explicit Stream(std::shared_ptr<Channel> channel);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream();

    // In order with the data, which may be waiting for credit.
    void send(FrameType type, std::string payload = {});
    void send_data(std::string_view bytes);

    // The same without a copy, so `bytes` must outlive the stream.
    void send_borrowed_data(std::string_view bytes);

    [[nodiscard]] std::size_t unsent_bytes() const { return unsent_bytes_; }

    [[nodiscard]] bool may_have_lost_frames() const { return channel_->may_have_lost_frames_; }

    // Ahead of the data.
    void send_now(FrameType type, std::string_view payload);

    // Nothing on `stop`, or once the channel has closed and all before that has been received.
    [[nodiscard]] Task<std::optional<Message>> receive(std::stop_token stop = {});

    // Waits until no data is held back for want of credit. False if the stream, the channel or `stop` ends that.
    [[nodiscard]] Task<bool> await_sent(std::stop_token stop);

   private:
    friend Channel;
    struct Outgoing {
      FrameType type;
      std::string owned;
      std::string_view borrowed;  // The payload, unless it is empty.
    };

    void deliver(const Frame& frame);
    void send_what_credit_allows();

    std::shared_ptr<Channel> channel_;
    std::uint32_t id_;
    std::deque<Outgoing> outgoing_;
    std::size_t unsent_bytes_ = 0;
    std::size_t credit_ = kWindowBytes;
    std::deque<Message> incoming_;
    ReceiveWindow window_;
    Pacer pacer_;  // Of the messages that were received without a wait between them.
    Condition changed_;
    bool has_started_ = false;
    bool has_finished_ = false;
  };

  explicit Channel(asio::posix::stream_descriptor socket) : socket_(std::move(socket)) {}

  // Reads until the guest is gone. Throws ProtocolError if it breaks the protocol.
  [[nodiscard]] Task<> serve();

  // Tells the streams that nothing more will come.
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
  bool may_have_lost_frames_ = false;
};

}  // namespace sandfleet
