#include "backends/channel/guest_files.hpp"

#include <fmt/core.h>

#include "backends/channel/failure.hpp"
#include "core/bytes.hpp"
#include "core/outcome.hpp"
#include "guest/file_records.hpp"

namespace sandfleet {
namespace {

// An entry has a path and a link's target, each of at most PATH_MAX, and its metadata.
constexpr std::size_t kMostEntryBytes = 24 * kKiB;

// The parts of refusals that depend on whose files they are.
struct Wording {
  const char* caps;
  RefusalCode end_code;
  const char* end;
};
constexpr Wording kOfSandbox{" (the template's disk_mib, max_files or memory_mib)", RefusalCode::sandbox_lost,
                             "the sandbox has ended"};
constexpr Wording kOfVolume{" (the volume's size_mib, its cap in files, or the host's disk)", RefusalCode::start_failed,
                            "the volume's file server has ended: the volume was deleted, or the worker stopped"};

Refused refusal_for(const Failure& failure, const std::string& path, const Wording& wording) {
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
      return {RefusalCode::disk_full, detail + wording.caps};
    case E2BIG:
      return {RefusalCode::invalid_field,
              fmt::format("{}: more than {} entries; list less deeply", path, kMostListedEntries)};
    case ENOTSUP:
      return {RefusalCode::unsupported, path + ": its file system keeps no metadata"};
    case EUSERS:
      return {RefusalCode::invalid_field, kNoSuchUser};
    case EMFILE:
    case EOVERFLOW:
      return {RefusalCode::limit_reached, detail};
    default:
      return {RefusalCode::invalid_field, detail};
  }
}

// Where file operations go, and who does them there.
struct FileRoute {
  std::shared_ptr<Channel> channel;
  FileUser user;
  Wording wording;
};

// The stream of one file operation. It turns the guest's failures into refusals that name the path.
class FileExchange {
 public:
  FileExchange(const FileRoute& route, std::string path, std::stop_token stop)
      : stream_(route.channel),
        user_(route.user),
        wording_(route.wording),
        path_(std::move(path)),
        stop_(std::move(stop)) {}

  void open(FrameType type, PayloadWriter payload, const PayloadWriter& after_user = {}) {
    payload.text(user_.name).number(user_.has_roots_access ? 1 : 0);
    stream_.send(type, payload.bytes() + after_user.bytes());
  }
  void end_data() { stream_.send(FrameType::end); }

  Task<> send_data(std::string bytes) {
    // A window at a time, as queueing copies the bytes.
    bool is_sent = true;
    for (std::size_t offset = 0; is_sent && offset < bytes.size(); offset += kWindowBytes) {
      stream_.send_data(std::string_view(bytes).substr(offset, kWindowBytes));
      is_sent = co_await stream_.await_sent(stop_);
    }
    if (is_sent) co_return;
    co_await receive();
    throw broken();
  }

  // Returns the payload of a `data` frame, and an empty string for any other frame that is not a failure.
  Task<std::string> receive() {
    std::optional<Channel::Message> message = co_await stream_.receive(stop_);
    throw_if_cancelled(stop_);
    if (!message) throw Refused(wording_.end_code, wording_.end);
    if (message->type == FrameType::failed)
      throw refusal_for(decode(Failure::parse, message->payload), path_, wording_);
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
  FileUser user_;
  Wording wording_;
  std::string path_;
  std::stop_token stop_;
};

class GuestDownload final : public Download {
 public:
  GuestDownload(const FileRoute& route, const std::string& path, std::stop_token stop)
      : exchange_(route, path, std::move(stop)) {
    exchange_.open(FrameType::get_file, PayloadWriter().number(kAnySize).text(path));
  }

  Task<std::string> read() override { return exchange_.receive(); }

 private:
  FileExchange exchange_;
};

class GuestUpload final : public Upload {
 public:
  GuestUpload(const FileRoute& route, const std::string& path, std::stop_token stop, const UploadOptions& options)
      : exchange_(route, path, std::move(stop)) {
    PayloadWriter after_user;
    write_upload_options(after_user, options);
    exchange_.open(FrameType::write_file, PayloadWriter().text(path), after_user);
  }

  Task<> write(std::string bytes) override { return exchange_.send_data(std::move(bytes)); }

  Task<> finish() override {
    exchange_.end_data();
    co_await exchange_.receive();
  }

 private:
  FileExchange exchange_;
};

class GuestWatch final : public Watch {
 public:
  GuestWatch(const FileRoute& route, const std::string& path, bool is_recursive, std::stop_token stop)
      : exchange_(route, path, std::move(stop)) {
    exchange_.open(FrameType::watch, PayloadWriter().text(path).number(is_recursive ? 1 : 0));
  }

  Task<std::vector<FileEvent>> next_events() override {
    const std::string bytes = co_await exchange_.receive();
    if (std::exchange(has_begun_, true) && bytes.empty()) throw FileExchange::broken();
    co_return FileExchange::decode_all(read_event, bytes);
  }

 private:
  FileExchange exchange_;
  bool has_begun_ = false;
};

// The reply to a file request: any number of entries, which may be divided between frames anywhere.
class GuestListing final : public Listing {
 public:
  GuestListing(const FileRoute& route, const FileRequest& request, std::stop_token stop)
      : exchange_(route, request.path, std::move(stop)) {
    PayloadWriter payload;
    payload.number(static_cast<std::uint32_t>(request.operation)).text(request.path).text(request.destination);
    PayloadWriter after_user;
    write_rights(after_user, request.rights);
    exchange_.open(FrameType::file_request, payload.number(request.depth), after_user);
  }

  Task<std::vector<FileEntry>> next_entries() override {
    std::vector<FileEntry> entries;
    while (entries.empty()) {
      const std::string part = co_await exchange_.receive();
      if (part.empty() && !undecoded_.empty()) throw FileExchange::broken();
      if (part.empty()) break;
      undecoded_ += part;
      entries = take_whole_entries();
      count_ += entries.size();
      if (count_ > kMostListedEntries || undecoded_.size() > kMostEntryBytes) throw FileExchange::broken();
    }
    co_return entries;
  }

 private:
  std::vector<FileEntry> take_whole_entries() {
    std::vector<FileEntry> entries;
    std::size_t left = undecoded_.size();
    try {
      for (PayloadReader reader(undecoded_); left > 0; left = reader.bytes_left())
        entries.push_back(read_entry(reader));
      undecoded_.clear();
    } catch (const ProtocolError&) {
      undecoded_.erase(0, undecoded_.size() - left);  // The rest of the last entry is still to come.
    }
    return entries;
  }

  FileExchange exchange_;
  std::string undecoded_;
  std::size_t count_ = 0;
};

class GuestFiles final : public Files {
 public:
  explicit GuestFiles(FileRoute route) : route_(std::move(route)) {}

  std::unique_ptr<Download> download(const std::string& path, std::stop_token stop) override {
    return std::make_unique<GuestDownload>(route_, path, std::move(stop));
  }

  std::unique_ptr<Upload> upload(const std::string& path, std::stop_token stop, const UploadOptions& options) override {
    return std::make_unique<GuestUpload>(route_, path, std::move(stop), options);
  }

  std::unique_ptr<Watch> watch(const std::string& path, bool is_recursive, std::stop_token stop) override {
    return std::make_unique<GuestWatch>(route_, path, is_recursive, std::move(stop));
  }

  std::unique_ptr<Listing> list(const std::string& path, int depth, std::stop_token stop) override {
    const FileRequest request{.operation = FileOperation::list, .path = path, .depth = depth};
    return std::make_unique<GuestListing>(route_, request, std::move(stop));
  }

  Task<FileEntry> carry_out(FileRequest request, std::stop_token stop) override {
    GuestListing reply(route_, request, std::move(stop));
    std::vector<FileEntry> entries = co_await reply.next_entries();
    if (entries.size() != (request.operation == FileOperation::remove ? 0U : 1U)) throw FileExchange::broken();
    if (entries.empty()) co_return FileEntry();
    const std::vector<FileEntry> more = co_await reply.next_entries();
    if (!more.empty()) throw FileExchange::broken();
    co_return std::move(entries.front());
  }

 private:
  FileRoute route_;
};

}  // namespace

std::shared_ptr<Files> make_guest_files(std::shared_ptr<Channel> channel, FileUser user) {
  return std::make_shared<GuestFiles>(FileRoute{std::move(channel), std::move(user), kOfSandbox});
}

std::shared_ptr<Files> make_volume_files(std::shared_ptr<Channel> channel) {
  return std::make_shared<GuestFiles>(FileRoute{std::move(channel), {}, kOfVolume});
}

}  // namespace sandfleet
