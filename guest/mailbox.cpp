#include "guest/mailbox.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <boost/beast/core/detail/base64.hpp>
#include <chrono>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace base64 = boost::beast::detail::base64;  // OpenSSL's would make every sandbox carry OpenSSL.

// A message waits a little for more, so that a short program's start, output and end cost one round trip.
constexpr int kQuietMs = 8;
constexpr std::chrono::milliseconds kLongestGathering{40};

// The last message that went one way. One command at a time holds it.
class Record {
 public:
  explicit Record(const std::string& path) : file_(open_file(path, O_RDWR)) {
    checked(::flock(file_.get(), LOCK_EX), path);
    checked(::pread(file_.get(), &head_, sizeof head_, 0), path);
  }

  // With all of its room, as the program may fill the disk.
  static void create(const std::string& path, std::size_t bytes) {
    write_file(path, std::string(sizeof(Head) + bytes, '\0'), 0600);
  }

  [[nodiscard]] std::uint64_t number() const { return head_.number; }

  [[nodiscard]] std::string bytes() const {
    std::string bytes(std::min(head_.size, kMostTakenBytes), '\0');
    checked(::pread(file_.get(), bytes.data(), bytes.size(), sizeof head_), "the mailbox");
    return bytes;
  }

  void keep(std::uint64_t number, std::string_view bytes) {
    head_ = {number, bytes.size()};
    checked(::pwrite(file_.get(), bytes.data(), bytes.size(), sizeof head_), "the mailbox");
    checked(::pwrite(file_.get(), &head_, sizeof head_, 0), "the mailbox");
  }

 private:
  struct Head {
    std::uint64_t number = 0;
    std::size_t size = 0;
  };

  UniqueFd file_;
  Head head_;
};

UniqueFd make_fifo(const std::string& path) {
  checked(::mkfifo(path.c_str(), 0600), path);
  UniqueFd fifo = open_file(path, O_RDWR);
  ::fcntl(fifo.get(), F_SETPIPE_SZ, kMostTakenBytes);  // It works with less, only slower.
  return fifo;
}

// False if the guest has ended with nothing more to say.
bool gather(const UniqueFd& fifo, std::string& message) {
  message.resize(kMostTakenBytes);
  std::size_t size = 0;
  ssize_t got = 0;
  auto until = std::chrono::steady_clock::time_point::max();
  for (pollfd input{.fd = fifo.get(), .events = POLLIN};;) {
    got = ::read(fifo.get(), &message[size], message.size() - size);
    const auto now = std::chrono::steady_clock::now();
    if (got > 0 && size == 0) until = now + kLongestGathering;
    if (got > 0) size += got;
    if (got == 0 || size == message.size() || now >= until) break;
    if (::poll(&input, 1, size > 0 ? kQuietMs : kTakeWaitS * 1000) <= 0) break;
  }
  message.resize(size);
  return size > 0 || got != 0;
}

}  // namespace

int Mailbox::open(char** argv) const {
  Record::create(folder_ + "/put", 0);
  Record::create(folder_ + "/taken", kMostTakenBytes);
  UniqueFd input = make_fifo(folder_ + "/in");
  UniqueFd output = make_fifo(folder_ + "/out");
  const UniqueFd keeps_last_words = open_file(folder_ + "/out", O_RDONLY);
  if (checked(::fork(), "fork") == 0) {
    ::setsid();
    ::dup2(input.get(), STDIN_FILENO);
    ::dup2(output.get(), STDOUT_FILENO);
    ::dup2(open_file("/dev/null", O_WRONLY).get(), STDERR_FILENO);
    ::close_range(STDERR_FILENO + 1, ~0U, 0);  // The provider waits for its pipes to close.
    ::execv(argv[0], argv);
    ::_exit(1);
  }
  input.reset();
  output.reset();
  return take(1);
}

int Mailbox::put(std::uint64_t number, std::string_view base64) const {
  Record last(folder_ + "/put");
  if (number <= last.number()) return 0;
  const UniqueFd fifo(::open((folder_ + "/in").c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!fifo && errno == ENXIO) return kExitGuestEnded;
  checked(::fcntl(fifo.get(), F_SETFL, 0), "the mailbox");
  std::string bytes(base64.size(), '\0');
  bytes.resize(base64::decode(bytes.data(), base64.data(), base64.size()).first);
  write_all(fifo.get(), bytes, "the mailbox");
  last.keep(number, {});
  return 0;
}

int Mailbox::take(std::uint64_t number) const {
  Record last(folder_ + "/taken");
  std::string bytes;
  if (number == last.number()) {
    bytes = last.bytes();
  } else if (number > last.number()) {
    if (!gather(open_file(folder_ + "/out", O_RDONLY | O_NONBLOCK), bytes)) return kExitGuestEnded;
    if (!bytes.empty()) last.keep(number, bytes);
  }
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  write_all(STDOUT_FILENO, text, "standard output");
  return 0;
}

}  // namespace sandfleet
