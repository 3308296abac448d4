#include "guest/file_streams.hpp"

#include <fcntl.h>

#include <optional>

#include "guest/acting_as.hpp"
#include "guest/connection_stream.hpp"
#include "guest/file_metadata.hpp"
#include "guest/file_names.hpp"
#include "guest/file_records.hpp"
#include "guest/file_system.hpp"
#include "guest/upload_draft.hpp"
#include "guest/watch_stream.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// A stream whose data is always ready to send, so that it waits only for credit.
class SendingStream : public FileStream {
 public:
  using FileStream::FileStream;

  void watch(PollSet& poll) const override {
    if (credit_ > 0) poll.wake_within({});
  }
};

class ReadStream final : public SendingStream {
 public:
  using SendingStream::SendingStream;

 private:
  void receive(const Frame& frame) override {
    PayloadReader payload(frame.payload);
    const std::size_t most_bytes = payload.number();
    const std::string path = name_as_bytes(payload.text());
    const ActingAs acting(read_file_account(payload));
    struct stat status{};
    file_ = open_regular_file(path, O_RDONLY, status);
    // The files of /proc and of a cgroup report a size of 0, so such a file is read to its end or the limit.
    unsent_ = status.st_size == 0 ? most_bytes : status.st_size;
    if (most_bytes == kAnySize || unsent_ <= most_bytes) return;
    fail("too large: " + std::to_string(unsent_) + " bytes, with room for " + std::to_string(most_bytes), EFBIG);
  }

  void proceed(const PollSet& /*poll*/) override {
    if (unsent_ > 0 && credit_ > 0) {
      const ssize_t size =
          checked(channel_.send_from(file_.get(), std::min(unsent_, credit_), FrameType::data, id_), "read");
      credit_ -= size;
      unsent_ = size == 0 ? 0 : unsent_ - size;
    }
    if (unsent_ == 0) finish();
  }

  UniqueFd file_;
  std::size_t unsent_ = 0;
};

class WriteStream final : public FileStream {
 public:
  using FileStream::FileStream;

  void watch(PollSet& /*poll*/) const override {}

 private:
  void receive(const Frame& frame) override {
    if (frame.type == FrameType::write_file) {
      PayloadReader payload(frame.payload);
      path_ = name_as_bytes(payload.text());
      account_ = read_file_account(payload);
      options_ = read_upload_options(payload);
      const ActingAs acting(account_);
      draft_.emplace(path_, options_.rights, options_.replaces);
    } else if (frame.type == FrameType::data) {
      window_.receive(frame.payload.size());
      draft_->append(frame.payload);
      if (const std::uint32_t credit = window_.consume(frame.payload.size())) {
        channel_.send_number(FrameType::credit, id_, credit);
      }
    } else if (frame.type == FrameType::end) {
      const ActingAs acting(account_);
      draft_->commit();
      replace_metadata(path_, options_.metadata);
      finish();
    }
  }

  FileAccount account_;
  std::string path_;
  UploadOptions options_;
  std::optional<UploadDraft> draft_;
  ReceiveWindow window_;
};

class RequestStream final : public SendingStream {
 public:
  using SendingStream::SendingStream;

 private:
  void receive(const Frame& frame) override {
    PayloadReader payload(frame.payload);
    FileRequest request{static_cast<FileOperation>(payload.number()), name_as_bytes(payload.text()),
                        name_as_bytes(payload.text()), static_cast<int>(payload.number())};
    const ActingAs acting(read_file_account(payload));
    if (!payload.is_done()) request.rights = read_rights(payload);
    for (FileEntry& entry : carry_out(request)) {
      entry.path = name_as_text(entry.path);
      entry.link_target = name_as_text(entry.link_target);
      write_entry(reply_, entry);
    }
  }

  void proceed(const PollSet& /*poll*/) override {
    const auto part = std::string_view(reply_.bytes()).substr(sent_, std::min(credit_, kDataChunkBytes));
    if (!part.empty()) send_data(part);
    sent_ += part.size();
    if (sent_ == reply_.bytes().size()) finish();
  }

  PayloadWriter reply_;
  std::size_t sent_ = 0;
};

}  // namespace

void FileStream::handle(const Frame& frame) try {
  if (frame.type == FrameType::credit) {
    credit_ += PayloadReader(frame.payload).number();
  } else if (is_open_) {
    receive(frame);
  }
} catch (const std::system_error& error) {
  fail(error);
}

bool FileStream::advance(const PollSet& poll) try {
  if (is_open_) proceed(poll);
  return is_open_;
} catch (const std::system_error& error) {
  fail(error);
  return false;
}

void FileStream::send_data(std::string_view bytes) {
  channel_.send(FrameType::data, id_, bytes);
  credit_ -= bytes.size();
}

void FileStream::finish() {
  channel_.send(FrameType::end, id_);
  is_open_ = false;
}

void FileStream::fail(std::string_view cause, int error) {
  channel_.send_failure(id_, GuestFailure::file, cause, error);
  is_open_ = false;
}

void FileStream::fail(const std::system_error& error) {
  const int number = error.code().value();
  fail(number == ENXIO || number == EISDIR ? "not a regular file" : describe_errno(number), number);
}

std::unique_ptr<Stream> open_file_stream(FrameType type, GuestChannel& channel, std::uint32_t id) {
  if (type == FrameType::get_file) return std::make_unique<ReadStream>(channel, id);
  if (type == FrameType::write_file) return std::make_unique<WriteStream>(channel, id);
  if (type == FrameType::file_request) return std::make_unique<RequestStream>(channel, id);
  if (type == FrameType::watch) return std::make_unique<WatchStream>(channel, id);
  if (type == FrameType::accept || type == FrameType::connect) return std::make_unique<ConnectionStream>(channel, id);
  return nullptr;
}

}  // namespace sandfleet
