#include "backends/guest/guest_files.hpp"

#include <fmt/core.h>

#include "backends/guest/failure.hpp"
#include "core/bytes.hpp"
#include "core/outcome.hpp"
#include "guest/file_records.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostListingBytes = 16 * kMiB;

Refused refusal_for(const Failure& failure, const std::string& path) {
  const std::string detail = fmt::format("{}: {}", path, failure.cause);
  switch (failure.error) {
    case ENOENT:
      return {RefusalCode::not_found, detail};
    case EEXIST:
    case ENOTEMPTY:
      return {RefusalCode::already_exists, detail};
    case EACCES:
    case EPERM:
    case EROFS:
      return {RefusalCode::permission_denied, detail};
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case ENOMEM:
      return {RefusalCode::disk_full, detail + " (the template's disk_mib, max_files or memory_mib)"};
    case E2BIG:
      return {RefusalCode::invalid_field,
              fmt::format("{}: more than {} entries; list less deeply", path, kMostListedEntries)};
    case EMFILE:
    case EOVERFLOW:
      return {RefusalCode::limit_reached, detail};
    default:
      return {RefusalCode::invalid_field, detail};
  }
}

// A stream about one path.
class Exchange {
 public:
  Exchange(std::shared_ptr<Channel> channel, std::string path, std::stop_token stop)
      : stream_(std::move(channel)), path_(std::move(path)), stop_(std::move(stop)) {}

  void send(FrameType type, const PayloadWriter& payload = {}) { stream_.send(type, payload.bytes()); }

  Task<> send_data(std::string bytes) {
    stream_.send_data(bytes);
    const bool is_sent = co_await stream_.await_sent(stop_);
    if (is_sent) co_return;
    co_await receive();
    throw broken();
  }

  // Empty for anything but data.
  Task<std::string> receive() {
    std::optional<Channel::Message> message = co_await stream_.receive(stop_);
    if (stop_.stop_requested()) throw Refused(RefusalCode::cancelled, "the request was cancelled");
    if (!message) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
    if (message->type == FrameType::failed) throw refusal_for(decode(Failure::parse, message->payload), path_);
    if (message->type != FrameType::data) message->payload.clear();
    co_return std::move(message->payload);
  }

  template <typename Record>
  static std::vector<Record> decode_all(Record (*read)(PayloadReader&), std::string_view bytes) try {
    std::vector<Record> records;
    for (PayloadReader reader(bytes); !reader.is_done();) records.push_back(read(reader));
    return records;
  } catch (const ProtocolError&) {
    throw broken();
  }

  static Refused broken() { return {RefusalCode::sandbox_lost, "the sandbox gave a reply that makes no sense"}; }

 private:
  static Failure decode(Failure (*parse)(std::string_view), std::string_view payload) try {
    return parse(payload);
  } catch (const ProtocolError&) {
    throw broken();
  }

  Channel::Stream stream_;
  std::string path_;
  std::stop_token stop_;
};

class GuestDownload final : public Download {
 public:
  GuestDownload(std::shared_ptr<Channel> channel, const std::string& path, std::stop_token stop)
      : exchange_(std::move(channel), path, std::move(stop)) {
    exchange_.send(FrameType::get_file, PayloadWriter().number(kAnySize).text(path));
  }

  Task<std::string> read() override { return exchange_.receive(); }

 private:
  Exchange exchange_;
};

class GuestUpload final : public Upload {
 public:
  GuestUpload(std::shared_ptr<Channel> channel, const std::string& path, std::stop_token stop,
              std::shared_ptr<const bool> is_disk_full)
      : exchange_(std::move(channel), path, std::move(stop)), is_disk_full_(std::move(is_disk_full)) {
    exchange_.send(FrameType::write_file, PayloadWriter().text(path));
  }

  Task<> write(std::string bytes) override {
    if (*is_disk_full_)
      throw Refused(RefusalCode::disk_full, "the work folder is over the template's disk_mib or max_files");
    return exchange_.send_data(std::move(bytes));
  }

  Task<> finish() override {
    exchange_.send(FrameType::end);
    co_await exchange_.receive();
  }

 private:
  Exchange exchange_;
  std::shared_ptr<const bool> is_disk_full_;
};

class GuestWatch final : public Watch {
 public:
  GuestWatch(std::shared_ptr<Channel> channel, const std::string& path, bool is_recursive, std::stop_token stop)
      : exchange_(std::move(channel), path, std::move(stop)) {
    exchange_.send(FrameType::watch, PayloadWriter().text(path).number(is_recursive ? 1 : 0));
  }

  Task<std::vector<FileEvent>> next_events() override {
    const std::string bytes = co_await exchange_.receive();
    if (std::exchange(has_begun_, true) && bytes.empty()) throw Exchange::broken();
    co_return Exchange::decode_all(read_event, bytes);
  }

 private:
  Exchange exchange_;
  bool has_begun_ = false;
};

class GuestFiles final : public Files {
 public:
  GuestFiles(std::shared_ptr<Channel> channel, std::shared_ptr<const bool> is_disk_full)
      : channel_(std::move(channel)), is_disk_full_(std::move(is_disk_full)) {}

  std::unique_ptr<Download> download(const std::string& path, std::stop_token stop) override {
    return std::make_unique<GuestDownload>(channel_, path, std::move(stop));
  }

  std::unique_ptr<Upload> upload(const std::string& path, std::stop_token stop) override {
    return std::make_unique<GuestUpload>(channel_, path, std::move(stop), is_disk_full_);
  }

  std::unique_ptr<Watch> watch(const std::string& path, bool is_recursive, std::stop_token stop) override {
    return std::make_unique<GuestWatch>(channel_, path, is_recursive, std::move(stop));
  }

  Task<std::vector<FileEntry>> carry_out(FileRequest request, std::stop_token stop) override {
    Exchange exchange(channel_, request.path, std::move(stop));
    PayloadWriter payload;
    payload.number(static_cast<std::uint32_t>(request.operation)).text(request.path).text(request.destination);
    exchange.send(FrameType::file_request, payload.number(request.depth));
    std::string reply;
    for (;;) {
      const std::string part = co_await exchange.receive();
      if (part.empty()) break;
      reply += part;
      if (reply.size() > kMostListingBytes) throw Refused(RefusalCode::invalid_field, "the listing is over 16 MiB");
    }
    std::vector<FileEntry> entries = Exchange::decode_all(read_entry, reply);
    const bool gives_one = request.operation != FileOperation::list && request.operation != FileOperation::remove;
    if (entries.size() > kMostListedEntries || (gives_one && entries.size() != 1)) throw Exchange::broken();
    co_return entries;
  }

 private:
  std::shared_ptr<Channel> channel_;
  std::shared_ptr<const bool> is_disk_full_;
};

}  // namespace

std::shared_ptr<Files> make_guest_files(std::shared_ptr<Channel> channel, std::shared_ptr<const bool> is_disk_full) {
  return std::make_shared<GuestFiles>(std::move(channel), std::move(is_disk_full));
}

}  // namespace sandfleet
