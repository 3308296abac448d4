#include "backends/channel/channel.hpp"

#include <sys/socket.h>

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>

#include "async/into.hpp"

namespace sandfleet {
namespace {

// How far a guest may fall behind in reading, beyond its streams' windows. A guest's frames can make the daemon write,
// so without a limit one that never read could fill the daemon's memory.
constexpr std::size_t kMostUnreadBytes = std::size_t{64} * 1024 * 1024;

bool carries_data(FrameType type) { return type == FrameType::data || type == FrameType::error_data; }

}  // namespace

Channel::Stream::Stream(std::shared_ptr<Channel> channel)
    : channel_(std::move(channel)), id_(channel_->next_stream_++) {
  channel_->streams_[id_] = this;
}

Channel::Stream::~Stream() {
  channel_->streams_.erase(id_);
  if (!has_finished_ && id_ != 0) send_now(FrameType::close, {});
}

void Channel::Stream::send(FrameType type, std::string payload) {
  unsent_bytes_ += payload.size();
  outgoing_.push_back({type, std::move(payload), {}});
  send_what_credit_allows();
}

void Channel::Stream::send_data(std::string_view bytes) {
  for (std::size_t offset = 0; offset < bytes.size(); offset += kDataChunkBytes) {
    send(FrameType::data, std::string(bytes.substr(offset, kDataChunkBytes)));
  }
}

void Channel::Stream::send_borrowed_data(std::string_view bytes) {
  for (std::size_t offset = 0; offset < bytes.size(); offset += kDataChunkBytes)
    outgoing_.push_back({FrameType::data, {}, bytes.substr(offset, kDataChunkBytes)});
  unsent_bytes_ += bytes.size();
  send_what_credit_allows();
}

void Channel::Stream::send_now(FrameType type, std::string_view payload) { channel_->write({type, id_, payload}); }

void Channel::Stream::send_what_credit_allows() {
  for (; !outgoing_.empty(); outgoing_.pop_front()) {
    const auto& [type, owned, borrowed] = outgoing_.front();
    const std::string_view payload = borrowed.empty() ? std::string_view(owned) : borrowed;
    const std::size_t cost = carries_data(type) ? payload.size() : 0;
    if (cost > credit_) return;
    credit_ -= cost;
    unsent_bytes_ -= payload.size();
    send_now(type, payload);
  }
}

Task<std::optional<Channel::Message>> Channel::Stream::receive(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { changed_.notify(); });
  if (incoming_.empty()) {
    pacer_ = {};
  } else if (pacer_.is_due_after(incoming_.front().payload.size())) {
    co_await next_turn();
  }
  while (incoming_.empty() && !channel_->is_closed_ && !stop.stop_requested()) co_await changed_.wait();
  if (incoming_.empty() || stop.stop_requested()) co_return std::nullopt;

  Message message = std::move(incoming_.front());
  incoming_.pop_front();
  if (carries_data(message.type) && !has_finished_) {
    if (const std::uint32_t credit = window_.consume(message.payload.size())) {
      send_now(FrameType::credit, PayloadWriter().number(credit).bytes());
    }
  }
  co_return message;
}

Task<bool> Channel::Stream::await_sent(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { changed_.notify(); });
  const auto is_open = [&] { return !has_finished_ && !channel_->is_closed_ && !stop.stop_requested(); };
  while (!outgoing_.empty() && is_open()) co_await changed_.wait();
  co_return is_open();
}

void Channel::Stream::deliver(const Frame& frame) {
  if (has_finished_) return;
  switch (frame.type) {
    case FrameType::credit:
      credit_ += PayloadReader(frame.payload).number();
      if (credit_ > kWindowBytes) throw ProtocolError("credit beyond the window");
      send_what_credit_allows();
      changed_.notify();
      return;
    case FrameType::data:
    case FrameType::error_data:
      if (frame.payload.empty()) throw ProtocolError("empty data");
      window_.receive(frame.payload.size());
      if (joins_data_ && join_to_last(frame)) return;
      break;
    case FrameType::half_close:
      if (!joins_data_ || std::exchange(has_half_closed_, true)) throw ProtocolError("a half-close out of place");
      break;
    case FrameType::started:
      if (std::exchange(has_started_, true)) throw ProtocolError("started twice");
      break;
    case FrameType::ready:
    case FrameType::end:
    case FrameType::exited:
    case FrameType::failed:
      has_finished_ = true;
      outgoing_.clear();
      unsent_bytes_ = 0;
      break;
    default:
      throw ProtocolError("a frame that only the daemon sends");
  }
  incoming_.push_back({frame.type, std::string(frame.payload)});
  changed_.notify();
}

// Returns false if the frame needs a message of its own.
bool Channel::Stream::join_to_last(const Frame& frame) {
  if (frame.type != FrameType::data) throw ProtocolError("error output on a connection");
  if (incoming_.empty() || incoming_.back().type != FrameType::data) return false;
  if (incoming_.back().payload.size() + frame.payload.size() > kDataChunkBytes) return false;
  incoming_.back().payload += frame.payload;
  return true;
}

Task<> Channel::serve() {
  FrameDecoder decoder;
  std::string chunk(512, '\0');  // Most sandboxes are idle, so the buffer starts small.
  for (;;) {
    boost::system::error_code error;
    const std::size_t size = co_await socket_.async_read_some(asio::buffer(chunk), into(error));
    if (error) co_return;
    decoder.feed(std::string_view(chunk).substr(0, size));
    Pacer pacer;
    while (const auto frame = decoder.next()) {
      if (pacer.is_due_after(frame->payload.size())) co_await next_turn();
      if (const auto found = streams_.find(frame->stream); found != streams_.end()) found->second->deliver(*frame);
    }
    if (queued_.size() + being_written_.size() > kMostUnreadBytes + (streams_.size() * kWindowBytes)) {
      throw ProtocolError("the guest sends frames but reads none");
    }
    if (size == chunk.size() && size < kDataChunkBytes) chunk.resize(size * 16);
  }
}

void Channel::connect(UniqueFd socket) {
  if (is_closed_ || has_hung_up_) return;
  socket_.assign(socket.release());
  flush();
}

// The shutdown is posted behind the flush of the last frames.
void Channel::hang_up() {
  has_hung_up_ = true;
  asio::post(socket_.get_executor(),
             [self = shared_from_this()] { ::shutdown(self->socket_.native_handle(), SHUT_RDWR); });
}

void Channel::close(bool may_have_lost_frames) {
  may_have_lost_frames_ = may_have_lost_frames;
  is_closed_ = true;
  socket_.close();
  for (const auto& [id, stream] : streams_) stream->changed_.notify();
}

// The frames of one pass of the event loop go in one write, and so wake the guest once.
void Channel::write(const Frame& frame) {
  if (is_closed_ || has_hung_up_) return;
  append_frame(queued_, frame);
  if (socket_.is_open() && !std::exchange(is_flushing_, true)) {
    asio::post(socket_.get_executor(), [self = shared_from_this()] { self->flush(); });
  }
}

void Channel::flush() {
  being_written_ = std::exchange(queued_, {});
  is_flushing_ = !being_written_.empty() && socket_.is_open();
  if (!is_flushing_) return;
  // A write fails only when the guest is gone, and `serve` notices that by itself.
  asio::async_write(socket_, asio::buffer(being_written_),
                    [self = shared_from_this()](const boost::system::error_code&, std::size_t) { self->flush(); });
}

}  // namespace sandfleet
