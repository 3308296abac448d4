#include "guest/file_stream.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

namespace sandfleet {

void FileStream::handle(const Frame& frame) {
  PayloadReader payload(frame.payload);
  if (frame.type == FrameType::credit) {
    credit_ += payload.number();
  } else if (frame.type == FrameType::get_file) {
    const std::size_t most_bytes = payload.number();
    open(payload.text(), most_bytes);
  }
}

void FileStream::open(const std::string& path, std::size_t most_bytes) {
  // The program chose what is at this path: a FIFO must not block us, nor a link lead into our own /proc entries.
  file_.reset(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status{};
  struct statfs file_system{};
  if (!file_ || ::fstat(file_.get(), &status) < 0 || ::fstatfs(file_.get(), &file_system) < 0) {
    fail(describe_errno(errno));
  } else if (!S_ISREG(status.st_mode) || file_system.f_type == PROC_SUPER_MAGIC) {
    fail("not a regular file");
  } else if (static_cast<std::size_t>(status.st_size) > most_bytes) {
    fail("too large: " + std::to_string(status.st_size) + " bytes, with room for " + std::to_string(most_bytes));
  }
  unsent_ = status.st_size;
}

void FileStream::fail(std::string_view cause) {
  link_.send_failure(id_, GuestFailure::file, cause);
  file_.reset();
}

void FileStream::watch(PollSet& poll) const {
  if (credit_ > 0) poll.watch(file_.get(), POLLIN);
}

bool FileStream::advance(const PollSet& /*poll*/) {
  if (!file_) return false;
  if (unsent_ > 0 && credit_ > 0) {
    const ssize_t size = link_.send_from(file_.get(), std::min(unsent_, credit_), FrameType::data, id_);
    if (size < 0) {
      fail(describe_errno(errno));
      return false;
    }
    credit_ -= size;
    unsent_ = size == 0 ? 0 : unsent_ - size;
  }
  if (unsent_ == 0) link_.send(FrameType::end, id_);
  return unsent_ > 0;
}

}  // namespace sandfleet
