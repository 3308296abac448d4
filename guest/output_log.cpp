#include "guest/output_log.hpp"

namespace sandfleet {

void OutputLog::add(FrameType type, std::string_view bytes) {
  constexpr std::size_t kKeptBytes = std::size_t{64} * 1024;
  constexpr std::size_t kFullPieceBytes = 4096;
  if (pieces_.empty() || pieces_.back().type != type || pieces_.back().bytes.size() >= kFullPieceBytes)
    weight_ += pieces_.emplace_back(Piece{type}).weight();
  pieces_.back().bytes += bytes;
  weight_ += bytes.size();
  // The margin covers the pieces' own size, so that only output in very many pieces has less than kKeptBytes kept.
  for (; weight_ - pieces_.front().weight() >= kKeptBytes + kFullPieceBytes; pieces_.pop_front()) {
    weight_ -= pieces_.front().weight();
    dropped_bytes_ += pieces_.front().bytes.size();
  }
}

std::size_t OutputLog::replay(GuestChannel& channel, std::uint32_t stream) const {
  std::size_t sent = 0;
  for (const auto& [type, bytes] : pieces_) {
    channel.send(type, stream, bytes);
    sent += bytes.size();
  }
  return sent;
}

}  // namespace sandfleet
