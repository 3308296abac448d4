#include "guest/frame.hpp"

#include <utility>

namespace sandfleet {
namespace {

constexpr std::size_t kHeaderBytes = 10;

void append_number(std::string& out, std::size_t value) {
  for (int shift = 0; shift < 32; shift += 8) out.push_back(static_cast<char>(value >> shift));
}

}  // namespace

void append_frame(std::string& out, const Frame& frame) {
  out.push_back(static_cast<char>(kFrameVersion));
  out.push_back(static_cast<char>(frame.type));
  append_number(out, frame.stream);
  append_number(out, frame.payload.size());
  out.append(frame.payload);
}

void FrameDecoder::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_.append(bytes);
}

std::optional<Frame> FrameDecoder::next() {
  const std::string_view rest = std::string_view(buffer_).substr(consumed_);
  if (rest.size() < kHeaderBytes) return std::nullopt;

  if (rest[0] != kFrameVersion) throw ProtocolError("unknown frame version");
  const auto type = static_cast<FrameType>(rest[1]);
  if (type < FrameType::data || type > FrameType::half_close) throw ProtocolError("unknown frame type");
  PayloadReader header(rest.substr(2));
  const std::uint32_t stream = header.number();
  const std::size_t size = header.number();
  if (size > kMaxPayloadBytes) throw ProtocolError("oversized frame");

  if (rest.size() < kHeaderBytes + size) return std::nullopt;
  consumed_ += kHeaderBytes + size;
  return Frame{type, stream, rest.substr(kHeaderBytes, size)};
}

PayloadWriter& PayloadWriter::number(std::uint32_t value) {
  append_number(bytes_, value);
  return *this;
}

PayloadWriter& PayloadWriter::text(std::string_view value) {
  append_number(bytes_, value.size());
  bytes_.append(value);
  return *this;
}

PayloadWriter& PayloadWriter::list(const std::vector<std::string>& values) {
  append_number(bytes_, values.size());
  for (const std::string& value : values) text(value);
  return *this;
}

std::uint32_t PayloadReader::number() {
  std::uint32_t value = 0;
  int shift = 0;
  for (const char byte : take(4)) {
    value |= std::uint32_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return value;
}

std::uint64_t PayloadReader::wide_number() {
  const std::uint64_t low = number();
  return low | (std::uint64_t{number()} << 32);
}

std::string PayloadReader::text() { return std::string(take(number())); }

std::vector<std::string> PayloadReader::list() {
  std::vector<std::string> values;
  for (std::uint32_t left = number(); left > 0; --left) values.push_back(text());
  return values;
}

std::string_view PayloadReader::take(std::size_t size) {
  if (size > rest_.size()) throw ProtocolError("truncated payload");
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

void ReceiveWindow::receive(std::size_t bytes) {
  outstanding_ += bytes;
  if (outstanding_ > kWindowBytes) throw ProtocolError("data sent without credit");
}

std::uint32_t ReceiveWindow::consume(std::size_t bytes) {
  consumed_ += bytes;
  if (consumed_ < kWindowBytes / 2) return 0;
  outstanding_ -= consumed_;
  return static_cast<std::uint32_t>(std::exchange(consumed_, 0));
}

}  // namespace sandfleet
