#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/http/connection_set.hpp"
#include "api/http/message.hpp"
#include "api/http/socket.hpp"
#include "async/clock.hpp"
#include "async/condition.hpp"

namespace sandfleet {

// Formats one reply after another, whole or as a stream, and writes it to a socket in the background. No call waits.
//
// A connection owns one writer for its whole life. A write that is under way keeps the connection alive, and a write
// that fails closes it.
class ReplyWriter {
 public:
  // What the request decides about the form of its reply.
  struct Framing {
    bool omits_body = false;   // For a HEAD request.
    bool is_http_1_0 = false;  // HTTP/1.0 has no chunks, so a stream ends by closing the connection.
    bool keeps_alive = false;
  };

  // `written` is notified whenever a write completes.
  ReplyWriter(HttpConnection& owner, ClientSocket& socket, Clock& clock, Condition& written)
      : owner_(owner), socket_(socket), clock_(clock), written_(written) {}

  // Forgets the last reply's stream and pings.
  void begin_request();

  // Must come before `stream` and `finish`.
  void set_framing(Framing framing) { framing_ = framing; }

  // Makes this reply the connection's last. The reply's headers say so, unless they have been sent already.
  void end_keep_alive() { framing_.keeps_alive = false; }
  [[nodiscard]] bool keeps_alive() const { return framing_.keeps_alive; }

  void send_continue();

  // See the methods of HttpExchange with the same names.
  void stream(std::string_view content_type, std::string part);
  void ping_with(std::string part, Duration silence);
  [[nodiscard]] bool is_streaming() const { return is_streaming_; }

  void ping_if_due(Instant now);

  // Sends a whole reply. If a stream has begun, sends only the response's body, as the stream's last part.
  void finish(HttpResponse response);

  // Whether so much is queued that a stream's producer should wait.
  [[nodiscard]] bool is_queue_full() const;
  [[nodiscard]] bool is_writing() const { return is_writing_; }
  [[nodiscard]] Instant writing_since() const { return writing_since_; }
  [[nodiscard]] std::size_t unsent_bytes() const { return queued_.size() + being_written_.size(); }

 private:
  // Bytes to send. Small pieces are joined, so that they go in one packet. Large pieces are not copied.
  class SendQueue {
   public:
    void add(std::string piece);
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::vector<asio::const_buffer> buffers() const;

   private:
    std::vector<std::string> pieces_;
    std::size_t size_ = 0;
  };

  void queue_head(const HttpResponse& response, std::string_view length_header);
  void queue_part(std::string part);
  void flush();

  HttpConnection& owner_;
  ClientSocket& socket_;
  Clock& clock_;
  Condition& written_;
  Framing framing_;
  bool is_streaming_ = false;

  SendQueue queued_;
  SendQueue being_written_;
  bool is_writing_ = false;
  Instant writing_since_;

  std::string ping_;  // Empty if the stream has no pings.
  Duration ping_silence_{};
  Instant next_ping_ = Instant::max();
};

}  // namespace sandfleet
