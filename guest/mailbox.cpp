#include "guest/mailbox.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "guest/memory_kills.hpp"
#include "guest/sealed_message.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace base64 = boost::beast::detail::base64;  // With OpenSSL's base64, every sandbox would carry OpenSSL.

using SteadyTime = std::chrono::steady_clock::time_point;

constexpr std::chrono::seconds kWaitForFirstMessage{20};

// After its first bytes, a message waits a little for more, so that a short program's start, output and exit take one
// round trip.
constexpr int kQuietMs = 8;
constexpr std::chrono::milliseconds kLongestGathering{40};

// A file with the last message of one direction, by which a repeated command is recognised. The object locks the file,
// so only one command uses it at a time.
class LastMessage {
 public:
  explicit LastMessage(const std::string& path) : file_(open_file(path, O_RDWR)) {
    checked(::flock(file_.get(), LOCK_EX), path);
    checked(::pread(file_.get(), &head_, sizeof head_, 0), path);
  }

  // Writes the file at its full size now, because the program may fill the disk later.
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
  ::fcntl(fifo.get(), F_SETPIPE_SZ, kMostTakenBytes);  // If this fails, the FIFO is only slower.
  return fifo;
}

// Collects the next message from the FIFO. Returns false if the supervisor has ended and left no output.
bool gather(const UniqueFd& fifo, SteadyTime first_byte_by, std::string& message) {
  message.resize(kMostTakenBytes);
  std::size_t size = 0;
  ssize_t got = 0;
  SteadyTime until = first_byte_by;
  for (pollfd input{.fd = fifo.get(), .events = POLLIN};;) {
    got = ::read(fifo.get(), &message[size], message.size() - size);
    const SteadyTime now = std::chrono::steady_clock::now();
    if (got > 0 && size == 0) until = now + kLongestGathering;
    if (got > 0) size += got;
    if (got == 0 || size == message.size() || now >= until) break;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - now);
    if (::poll(&input, 1, size > 0 ? kQuietMs : static_cast<int>(left.count())) <= 0) break;
  }
  message.resize(size);
  return size > 0 || got != 0;
}

}  // namespace

Mailbox::Mailbox(std::string folder)
    : folder_(std::move(folder)), setup_(MailboxSetup::decode(read_file(folder_ + "/" + MailboxSetup::kFileName))) {}

int Mailbox::open() const {
  LastMessage::create(folder_ + "/put", 0);
  LastMessage::create(folder_ + "/taken", kMostTakenBytes);
  write_file(folder_ + "/earlier-kills", std::to_string(count_memory_kills()), 0600);
  UniqueFd input = make_fifo(folder_ + "/in");
  UniqueFd output = make_fifo(folder_ + "/out");
  const UniqueFd keeps_unread_output = open_file(folder_ + "/out", O_RDONLY);
  if (checked(::fork(), "fork") == 0) become_supervisor(input.get(), output.get());
  input.reset();
  output.reset();
  // The interpreter starts during the probe. That is safe, as it gets no code unless this command succeeds.
  const ProbeTarget& target = setup_.must_be_blocked;
  if (!target.socket_address.empty() && !await_network_block(target)) return kExitNetworkOpen;
  return take(1, kWaitForFirstMessage);
}

void Mailbox::become_supervisor(int input, int output) const {
  ::setsid();
  ::dup2(input, STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::dup2(open_file("/dev/null", O_WRONLY).get(), STDERR_FILENO);
  ::close_range(STDERR_FILENO + 1, ~0U, 0);  // The provider waits for the command's pipes to close.
  MailboxSetup setup = setup_;
  for (std::string& variable : setup.variables)
    ::putenv(variable.data());  // NOLINT(concurrency-mt-unsafe): one thread.
  std::vector<char*> argv(setup.argv.size() + 1);
  std::ranges::transform(setup.argv, argv.begin(), [](std::string& word) { return word.data(); });
  ::execv(argv[0], argv.data());
  ::_exit(1);
}

int Mailbox::put(std::uint64_t number, std::string_view base64) const {
  LastMessage last(folder_ + "/put");
  if (number <= last.number()) return 0;
  const UniqueFd fifo(::open((folder_ + "/in").c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!fifo && errno == ENXIO) return kExitGuestEnded;
  checked(::fcntl(fifo.get(), F_SETFL, 0), "the mailbox");
  std::string sealed(base64.size(), '\0');
  sealed.resize(base64::decode(sealed.data(), base64.data(), base64.size()).first);
  const auto message = unseal_message(setup_.key, {MessageLabel::Direction::to_guest, number}, sealed);
  if (!message) throw std::runtime_error("the message is damaged");
  write_all(fifo.get(), *message, "the mailbox");
  last.keep(number, {});
  return 0;
}

int Mailbox::take(std::uint64_t number, std::chrono::seconds wait) const {
  std::string message;
  if (!read_message(number, wait, message)) return kExitGuestEnded;
  if (message.empty()) return 0;
  // The lock is released by now, so output that nobody reads cannot hold up the command that replaces this one.
  const std::string sealed = seal_message(setup_.key, {MessageLabel::Direction::from_guest, number}, message);
  std::string text(base64::encoded_size(sealed.size()), '\0');
  base64::encode(text.data(), sealed.data(), sealed.size());
  write_all(STDOUT_FILENO, text, "standard output");
  return 0;
}

// Returns false if the supervisor has ended and left no output.
bool Mailbox::read_message(std::uint64_t number, std::chrono::seconds wait, std::string& message) const {
  const SteadyTime until = std::chrono::steady_clock::now() + wait;
  // A command that the daemon has abandoned may still hold the lock while it waits for a message. If the lock does not
  // come within `wait`, exit as if there were no message.
  std::signal(SIGALRM, [](int /*number*/) { ::_exit(0); });
  ::alarm(static_cast<unsigned>(wait.count()));
  LastMessage last(folder_ + "/taken");
  ::alarm(0);
  if (number == last.number()) message = last.bytes();
  if (number <= last.number()) return true;
  if (!gather(open_file(folder_ + "/out", O_RDONLY | O_NONBLOCK), until, message)) return false;
  if (!message.empty()) last.keep(number, message);
  return true;
}

int Mailbox::print_memory_kills() const {
  const long earlier = std::strtol(read_file(folder_ + "/earlier-kills").c_str(), nullptr, 10);
  write_all(STDOUT_FILENO, std::to_string(count_memory_kills() - earlier), "standard output");
  return 0;
}

}  // namespace sandfleet
