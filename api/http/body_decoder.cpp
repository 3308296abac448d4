#include "api/http/body_decoder.hpp"

#include <zlib.h>

#include <boost/algorithm/string/predicate.hpp>

#include "async/offload.hpp"
#include "core/bytes.hpp"
#include "core/outcome.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kInflatedPieceBytes = 64 * kKiB;

}  // namespace

class BodyDecoder::Gunzip {
 public:
  Gunzip() {
    constexpr int kWithGzipHeader = 16 + MAX_WBITS;
    if (inflateInit2(&stream_, kWithGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&stream_); }

  [[nodiscard]] bool is_whole() const { return is_whole_; }

  void feed(std::string bytes) {
    input_ = std::move(bytes);
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
  }

  // Returns a piece of bounded size, however well the input was compressed. The piece is empty if more input is needed.
  std::string next() {
    std::string piece(kInflatedPieceBytes, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_out = static_cast<uInt>(piece.size());
    for (int result = Z_OK; stream_.avail_out > 0 && result != Z_BUF_ERROR && (!is_whole_ || stream_.avail_in > 0);) {
      if (is_whole_) inflateReset(&stream_);  // A body may hold several gzip members in a row.
      result = inflate(&stream_, Z_NO_FLUSH);
      is_whole_ = result == Z_STREAM_END;
      if (result == Z_OK || result == Z_BUF_ERROR || is_whole_) continue;
      throw Refused(RefusalCode::malformed_request, std::string("the body is not valid gzip: ") +
                                                        (stream_.msg != nullptr ? stream_.msg : "unknown fault"));
    }
    piece.erase(piece.size() - stream_.avail_out);
    return piece;
  }

 private:
  z_stream stream_{};
  std::string input_;
  bool is_whole_ = false;
};

BodyDecoder::BodyDecoder(HttpExchange& exchange) : exchange_(exchange) {
  const std::string_view encoding = exchange.header("Content-Encoding");
  if (boost::iequals(encoding, "gzip")) {
    gunzip_ = std::make_unique<Gunzip>();
  } else if (!encoding.empty() && !boost::iequals(encoding, "identity")) {
    throw Refused(RefusalCode::unsupported, "Content-Encoding: only gzip is supported");
  }
}

BodyDecoder::~BodyDecoder() = default;

Task<std::string> BodyDecoder::read() {
  if (!gunzip_) co_return co_await exchange_.read_body_part();
  std::string piece;
  const std::function<void()> inflate_piece = [&] { piece = gunzip_->next(); };
  for (;;) {
    co_await offload(exchange_.tenant(), kInflatedPieceBytes, inflate_piece);
    if (!piece.empty()) co_return piece;
    std::string part = co_await exchange_.read_body_part();
    if (part.empty() && !gunzip_->is_whole())
      throw Refused(RefusalCode::malformed_request, "the gzip body is cut short");
    if (part.empty()) co_return part;
    gunzip_->feed(std::move(part));
  }
}

}  // namespace sandfleet
