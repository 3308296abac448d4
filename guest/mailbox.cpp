#include "guest/mailbox.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/detail/base64.hpp>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <stdexcept>

#include "guest/handover.hpp"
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

// The file with the id and the key of the present channel. The object locks the file, so a command that opens a FIFO
// meanwhile gets the FIFO of that channel.
class ChannelFile {
 public:
  explicit ChannelFile(const std::string& folder) : file_(open_file(folder + kChannelFile, O_RDWR | O_CREAT, 0600)) {
    checked(::flock(file_.get(), LOCK_EX), "the mailbox");
    checked(::pread(file_.get(), &content_, sizeof content_, 0), "the mailbox");
  }

  [[nodiscard]] ChannelId id() const { return content_.id; }
  [[nodiscard]] std::string key() const { return {content_.key.begin(), content_.key.end()}; }

  void replace(ChannelId id, std::string_view key) {
    content_.id = id;
    key.copy(content_.key.data(), content_.key.size());
    checked(::pwrite(file_.get(), &content_, sizeof content_, 0), "the mailbox");
  }

  void stamp(std::time_t time = std::time(nullptr)) const {
    const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = time}}};
    ::futimens(file_.get(), times.data());
  }

 private:
  struct Content {
    ChannelId id = kFirstChannel;
    std::array<char, kMessageKeyBytes> key{};
  };

  UniqueFd file_;
  Content content_;
};

// What a command needs of its channel.
struct OpenFifo {
  UniqueFd fd;  // Not set if the FIFO is to be written, and the supervisor has closed it.
  std::string key;
};

// Returns nothing if `id` is not the present channel.
std::optional<OpenFifo> open_fifo(const std::string& folder, ChannelId id, const char* name, int mode) {
  const ChannelFile channel(folder);
  if (channel.id() != id) return std::nullopt;
  if (mode == O_RDONLY) channel.stamp();
  UniqueFd fifo(::open((folder + name).c_str(), mode | O_NONBLOCK | O_CLOEXEC));
  if (!fifo && errno != ENXIO) checked(-1, "the mailbox");
  return OpenFifo{std::move(fifo), channel.key()};
}

std::string unseal_base64(std::string_view key, MessageLabel label, std::string_view base64) {
  std::string sealed(base64.size(), '\0');
  sealed.resize(base64::decode(sealed.data(), base64.data(), base64.size()).first);
  std::optional<std::string> message = unseal_message(key, label, sealed);
  if (!message) throw std::runtime_error("the message is damaged");
  return std::move(*message);
}

// A file with the last message of one direction, by which a repeated command is recognised. The object locks the file,
// so only one command uses it at a time.
class LastMessage {
 public:
  LastMessage(const std::string& path, ChannelId channel) : file_(open_file(path, O_RDWR)) {
    checked(::flock(file_.get(), LOCK_EX), path);
    checked(::pread(file_.get(), &head_, sizeof head_, 0), path);
    if (head_.channel != channel) head_ = {channel};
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
    head_ = {head_.channel, number, bytes.size()};
    checked(::pwrite(file_.get(), bytes.data(), bytes.size(), sizeof head_), "the mailbox");
    checked(::pwrite(file_.get(), &head_, sizeof head_, 0), "the mailbox");
  }

 private:
  struct Head {
    ChannelId channel = kFirstChannel;
    std::uint64_t number = 0;
    std::size_t size = 0;
  };

  UniqueFd file_;
  Head head_;
};

UniqueFd make_fifo(const std::string& path) {
  ::unlink(path.c_str());  // An earlier channel's commands may still have it open.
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

// A command that the daemon has abandoned may still hold the lock while it waits for a message. If the lock does not
// come within `wait`, this exits as if there were no message.
LastMessage lock_taken(const std::string& folder, ChannelId channel, std::chrono::seconds wait) {
  std::signal(SIGALRM, [](int /*number*/) { ::_exit(0); });
  ::alarm(static_cast<unsigned>(wait.count()));
  LastMessage last(folder + "/taken", channel);
  ::alarm(0);
  return last;
}

}  // namespace

Mailbox::Mailbox(std::string folder)
    : folder_(std::move(folder)), setup_(MailboxSetup::decode(read_file(folder_ + "/" + MailboxSetup::kFileName))) {}

int Mailbox::open() const {
  ChannelFile(folder_).replace(kFirstChannel, setup_.key);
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
  return take(kFirstChannel, 1, kWaitForFirstMessage);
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

int Mailbox::put(ChannelId channel, std::uint64_t number, std::string_view base64) const {
  LastMessage last(folder_ + "/put", channel);
  if (number <= last.number()) return 0;
  const std::optional<OpenFifo> fifo = open_fifo(folder_, channel, "/in", O_WRONLY);
  if (!fifo) return kExitOtherChannel;
  if (!fifo->fd) return kExitGuestEnded;
  checked(::fcntl(fifo->fd.get(), F_SETFL, 0), "the mailbox");
  const std::string message = unseal_base64(fifo->key, {MessageLabel::Direction::to_guest, number}, base64);
  write_all(fifo->fd.get(), message, "the mailbox");
  last.keep(number, {});
  return 0;
}

int Mailbox::take(ChannelId channel, std::uint64_t number, std::chrono::seconds wait) const {
  const SteadyTime until = std::chrono::steady_clock::now() + wait;
  // An earlier channel's command need not wait for the lock. The channel may also change during that wait.
  if (ChannelFile(folder_).id() != channel) return kExitOtherChannel;
  std::optional<LastMessage> last = lock_taken(folder_, channel, wait);
  const std::optional<OpenFifo> fifo = open_fifo(folder_, channel, "/out", O_RDONLY);
  if (!fifo) return kExitOtherChannel;
  std::string message;
  if (number == last->number()) message = last->bytes();
  if (number > last->number()) {
    if (!gather(fifo->fd, until, message)) return kExitGuestEnded;
    if (!message.empty()) last->keep(number, message);
  }
  last.reset();  // Output that nobody reads must not hold up the command that replaces this one.
  if (message.empty()) return 0;
  const std::string sealed = seal_message(fifo->key, {MessageLabel::Direction::from_guest, number}, message);
  std::string text(base64::encoded_size(sealed.size()), '\0');
  base64::encode(text.data(), sealed.data(), sealed.size());
  write_all(STDOUT_FILENO, text, "standard output");
  return 0;
}

int Mailbox::leave(ChannelId channel) const {
  const ChannelFile present(folder_);
  if (present.id() != channel) return kExitOtherChannel;
  present.stamp(kStampOfLeaving);
  return 0;
}

// The file is written last, so a command that is killed halfway can be repeated.
int Mailbox::reopen(ChannelId present, ChannelId next, std::string_view base64) const {
  const std::string message = unseal_base64(setup_.key, {MessageLabel::Direction::new_channel, next}, base64);
  ChannelFile channel(folder_);
  if (channel.id() == next) return 0;
  if (channel.id() != present) {
    write_all(STDOUT_FILENO, std::to_string(channel.id()), "standard output");
    return kExitOtherChannel;
  }
  channel.stamp();
  const UniqueFd input = make_fifo(folder_ + "/in");
  const UniqueFd output = make_fifo(folder_ + "/out");
  const std::array ends{input.get(), output.get()};
  if (!hand_over(folder_, message.substr(kMessageKeyBytes), ends)) return kExitGuestEnded;
  channel.replace(next, message.substr(0, kMessageKeyBytes));
  return 0;
}

int Mailbox::print_memory_kills() const {
  const long earlier = std::strtol(read_file(folder_ + "/earlier-kills").c_str(), nullptr, 10);
  write_all(STDOUT_FILENO, std::to_string(count_memory_kills() - earlier), "standard output");
  return 0;
}

}  // namespace sandfleet
