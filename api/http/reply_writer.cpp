#include "api/http/reply_writer.hpp"

#include <fmt/format.h>

#include <boost/asio/write.hpp>
#include <boost/beast/http/status.hpp>

#include "core/bytes.hpp"

namespace sandfleet {
namespace {

namespace http = boost::beast::http;

constexpr std::size_t kLongestReason = 200;
constexpr std::size_t kLargestJoinedPieceBytes = 64 * kKiB;
constexpr std::size_t kFullQueueBytes = 64 * kKiB;

}  // namespace

void ReplyWriter::SendQueue::add(std::string piece) {
  size_ += piece.size();
  if (!pieces_.empty() && pieces_.back().size() + piece.size() <= kLargestJoinedPieceBytes) {
    pieces_.back() += piece;
  } else {
    pieces_.push_back(std::move(piece));
  }
}

std::vector<asio::const_buffer> ReplyWriter::SendQueue::buffers() const {
  std::vector<asio::const_buffer> all;
  all.reserve(pieces_.size());
  for (const std::string& piece : pieces_) all.emplace_back(piece.data(), piece.size());
  return all;
}

void ReplyWriter::begin_request() {
  is_streaming_ = false;
  ping_.clear();
}

void ReplyWriter::send_continue() {
  queued_.add("HTTP/1.1 100 Continue\r\n\r\n");
  flush();
}

void ReplyWriter::stream(std::string_view content_type, std::string part) {
  if (!std::exchange(is_streaming_, true)) {
    if (framing_.is_http_1_0) end_keep_alive();
    queue_head({.content_type = content_type, .headers = {{"Cache-Control", "no-cache"}}},
               framing_.is_http_1_0 ? "" : "Transfer-Encoding: chunked\r\n");
  }
  if (!part.empty()) queue_part(std::move(part));
  next_ping_ = ping_.empty() ? Instant::max() : clock_.now() + ping_silence_;
  flush();
}

void ReplyWriter::ping_with(std::string part, Duration silence) {
  ping_ = std::move(part);
  ping_silence_ = silence;
  next_ping_ = clock_.now() + silence;
}

void ReplyWriter::ping_if_due(Instant now) {
  if (is_streaming_ && !is_writing_ && now >= next_ping_) stream({}, ping_);
}

void ReplyWriter::finish(HttpResponse response) {
  if (is_streaming_) {
    if (!response.body.empty()) queue_part(std::move(response.body));
    queue_part({});  // An empty chunk ends the stream.
  } else {
    queue_head(response, response.status == 204 ? "" : fmt::format("Content-Length: {}\r\n", response.body.size()));
    if (!framing_.omits_body) queued_.add(std::move(response.body));
  }
  flush();
}

bool ReplyWriter::is_queue_full() const { return queued_.size() > kFullQueueBytes; }

void ReplyWriter::queue_head(const HttpResponse& response, std::string_view length_header) {
  std::string head;
  auto out = std::back_inserter(head);
  std::string reason = response.reason.substr(0, kLongestReason);
  std::erase_if(reason, [](char c) { return c < ' ' || c > '~'; });
  if (reason.empty()) reason = http::obsolete_reason(http::int_to_status(response.status));
  fmt::format_to(out, "HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}", response.status, reason, response.content_type,
                 length_header);
  for (const auto& [name, value] : response.headers) fmt::format_to(out, "{}: {}\r\n", name, value);
  if (framing_.keeps_alive && framing_.is_http_1_0) head += "Connection: keep-alive\r\n";
  head += framing_.keeps_alive ? "\r\n" : "Connection: close\r\n\r\n";
  queued_.add(std::move(head));
}

void ReplyWriter::queue_part(std::string part) {
  if (framing_.omits_body) return;
  const bool is_chunked = !framing_.is_http_1_0;
  if (is_chunked) queued_.add(fmt::format("{:x}\r\n", part.size()));
  queued_.add(std::move(part));
  if (is_chunked) queued_.add("\r\n");
}

void ReplyWriter::flush() {
  if (is_writing_ || queued_.size() == 0) return;
  is_writing_ = true;
  writing_since_ = clock_.now();
  being_written_ = std::exchange(queued_, {});
  asio::async_write(socket_, being_written_.buffers(),
                    [this, owner = owner_.shared_from_this()](const boost::system::error_code& error, std::size_t) {
                      is_writing_ = false;
                      being_written_ = {};
                      if (error) owner->close();
                      flush();
                      written_.notify();
                    });
}

}  // namespace sandfleet
