#include "api/common/transfer.hpp"

#include <zlib.h>

#include <boost/algorithm/string/predicate.hpp>

#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "async/offload.hpp"
#include "core/bytes.hpp"
#include "core/json_text.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

// What a download or a listing holds while its client is slow: the guest's window, and a few pieces on their way.
constexpr std::size_t kTransferBufferBytes = kMiB;
constexpr std::size_t kInflatedPieceBytes = 64 * kKiB;

}  // namespace

class BodyReader::Gunzip {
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

  // A bounded piece, however well the input was compressed. Empty when it needs more.
  std::string next() {
    std::string piece(kInflatedPieceBytes, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_out = static_cast<uInt>(piece.size());
    for (int result = Z_OK; stream_.avail_out > 0 && result != Z_BUF_ERROR && (!is_whole_ || stream_.avail_in > 0);) {
      if (is_whole_) inflateReset(&stream_);  // Several may follow each other.
      result = inflate(&stream_, Z_NO_FLUSH);
      is_whole_ = result == Z_STREAM_END;
      if (result == Z_OK || result == Z_BUF_ERROR || is_whole_) continue;
      throw Refused(RefusalCode::malformed_request, std::string("the body is not valid gzip: ") +
                                                        (stream_.msg != nullptr ? stream_.msg : "unknown fault"));
    }
    piece.resize(piece.size() - stream_.avail_out);
    return piece;
  }

 private:
  z_stream stream_{};
  std::string input_;
  bool is_whole_ = false;
};

BodyReader::BodyReader(HttpExchange& exchange) : exchange_(exchange) {
  const std::string_view encoding = exchange.header("Content-Encoding");
  if (boost::iequals(encoding, "gzip")) {
    gunzip_ = std::make_unique<Gunzip>();
  } else if (!encoding.empty() && !boost::iequals(encoding, "identity")) {
    throw InvalidField("Content-Encoding", "only gzip is supported", RefusalCode::unsupported);
  }
}

BodyReader::~BodyReader() = default;

Task<std::string> BodyReader::read() {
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

Task<> receive_file(HttpExchange& exchange, Files& files, std::string path) {
  BodyReader body(exchange);
  const std::unique_ptr<Upload> upload = files.upload(path, exchange.cancellation());
  for (;;) {
    std::string piece = co_await body.read();
    if (piece.empty()) break;
    co_await upload->write(std::move(piece));
  }
  co_await upload->finish();
}

Task<HttpResponse> send_file(HttpExchange& exchange, Files& files, std::string path) {
  HttpResponse response{.content_type = "application/octet-stream"};
  co_await require_reply_memory(exchange, kTransferBufferBytes);
  const std::unique_ptr<Download> download = files.download(path, exchange.cancellation());
  try {
    // A piece behind, so that a small file goes out whole, with its length.
    for (;;) {
      std::string piece = co_await download->read();
      if (piece.empty()) co_return response;
      if (!response.body.empty()) exchange.stream(response.content_type, std::move(response.body));
      response.body = std::move(piece);
      co_await exchange.await_room();
    }
  } catch (const Refused&) {
    if (exchange.is_streaming()) exchange.abort();
    throw;
  }
}

Task<HttpResponse> send_listing(HttpExchange& exchange, Files& files, std::string path, int depth,
                                nlohmann::ordered_json (*to_json)(const FileEntry&)) {
  HttpResponse response{.body = R"({"entries":[)"};
  co_await require_reply_memory(exchange, kTransferBufferBytes);
  const std::unique_ptr<Listing> listing = files.list(path, depth, exchange.cancellation());
  try {
    // A piece behind, so that a short listing goes out whole, with its length.
    for (bool is_first = true;; is_first = false) {
      std::vector<FileEntry> entries = co_await listing->next_entries();
      if (entries.empty()) break;
      if (!is_first) exchange.stream(response.content_type, std::exchange(response.body, ","));
      co_await exchange.await_room();

      std::size_t weight = 0;
      for (const FileEntry& entry : entries) weight += kListItemWeight + entry.path.size() + entry.link_target.size();
      std::function<void()> write = [&] {
        for (const FileEntry& entry : std::exchange(entries, {})) response.body += to_text(to_json(entry)) + ',';
        response.body.pop_back();
      };
      co_await offload(exchange.tenant(), weight, std::move(write));
    }
  } catch (const Refused&) {
    if (exchange.is_streaming()) exchange.abort();
    throw;
  }
  response.body += "]}";
  co_return response;
}

Task<> require_reply_memory(HttpExchange& exchange, std::size_t bytes) {
  const bool is_reserved = co_await exchange.reserve_reply_memory(bytes);
  if (is_reserved) co_return;
  throw_if_cancelled(exchange.cancellation());
  throw Refused({RefusalCode::limit_reached,
                 "this tenant's other requests hold its share of the memory for replies: read them, or stream output",
                 1});
}

Task<> await_reply_memory(Call& call, std::size_t bytes) {
  HttpExchange& exchange = call.exchange;
  ProgramClock::Stop stop = call.sandbox->stop_timeouts();
  bool is_reserved = false;
  while (!is_reserved && !exchange.cancellation().stop_requested()) {
    is_reserved = co_await exchange.reserve_reply_memory(bytes);
    stop.reset();  // The memory may be held for another command of this sandbox, which only its timeout will end.
  }
}

std::size_t events_weight(const std::vector<FileEvent>& events) {
  std::size_t weight = 0;
  for (const FileEvent& event : events) weight += kListItemWeight + event.name.size();
  return weight;
}

}  // namespace sandfleet
