#include "api/common/transfer.hpp"

#include <linux/limits.h>

#include <boost/algorithm/string.hpp>

#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/http/body_decoder.hpp"
#include "async/offload.hpp"
#include "core/bytes.hpp"
#include "core/json_text.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

// What a download or a listing holds while its client is slow: the guest's window, and a few pieces on their way.
constexpr std::size_t kTransferBufferBytes = kMiB;

}  // namespace

FileMetadata metadata_in(const HttpExchange& exchange) {
  constexpr std::string_view kStart = "x-metadata-";
  FileMetadata metadata;
  std::size_t bytes = 0;
  for (const auto& [name, value] : exchange.headers()) {
    if (!boost::istarts_with(name, kStart)) continue;
    const std::string key = boost::to_lower_copy(name.substr(kStart.size()));
    require(!key.empty() && kMetadataPrefix.size() + key.size() <= XATTR_NAME_MAX, name,
            "needs a name of 1 to 246 bytes");
    require(std::ranges::all_of(value, [](char letter) { return letter >= ' ' && letter <= '~'; }), name,
            "must be printable ASCII");
    if (metadata.emplace(key, value).second) bytes += kMetadataPrefix.size() + key.size() + value.size();
  }
  require_at_most(bytes, kMostMetadataBytes, "the metadata", "bytes");
  return metadata;
}

Task<> check_metadata_is_kept(HttpExchange& exchange, Files& files, std::string path) {
  if (metadata_in(exchange).empty()) co_return;
  FileRequest request{FileOperation::stat, std::move(path)};
  const FileEntry entry = co_await files.carry_out(std::move(request), exchange.cancellation());
  if (entry.metadata.empty())
    throw Refused(RefusalCode::unsupported, entry.path + ": was written, but this sandbox is too old to keep metadata");
}

Task<> add_entries(std::vector<FileEvent>& events, Files& files, std::string folder, std::stop_token stop) {
  if (!folder.ends_with('/')) folder += '/';
  for (FileEvent& event : events) {
    if (event.change == FileChange::remove || event.change == FileChange::rename) continue;
    FileRequest request{FileOperation::stat, folder + event.name};
    try {
      FileEntry entry = co_await files.carry_out(std::move(request), stop);
      event.entry = std::make_shared<const FileEntry>(std::move(entry));
    } catch (const Refused& refused) {
      if (refused.code() == RefusalCode::cancelled || refused.code() == RefusalCode::sandbox_lost) throw;
    }
  }
}

Task<> receive_file(HttpExchange& exchange, Files& files, std::string path) {
  UploadOptions options{metadata_in(exchange)};
  co_await receive_file(exchange, files, path, std::move(options));
  co_await check_metadata_is_kept(exchange, files, std::move(path));
}

Task<> receive_file(HttpExchange& exchange, Files& files, std::string path, UploadOptions options) {
  BodyDecoder body(exchange);
  const std::unique_ptr<Upload> upload = files.upload(path, exchange.cancellation(), options);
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
    // Sending lags one piece behind reading, so that a small file goes out whole, with its length.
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
                                nlohmann::ordered_json (*to_json)(const FileEntry&), bool is_bare) {
  HttpResponse response{.body = is_bare ? "[" : R"({"entries":[)"};
  co_await require_reply_memory(exchange, kTransferBufferBytes);
  const std::unique_ptr<Listing> listing = files.list(path, depth, exchange.cancellation());
  try {
    // Sending lags one piece behind reading, so that a short listing goes out whole, with its length.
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
  response.body += is_bare ? "]" : "]}";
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
  for (const FileEvent& event : events) weight += (kListItemWeight + event.name.size()) * (event.entry ? 4 : 1);
  return weight;
}

}  // namespace sandfleet
