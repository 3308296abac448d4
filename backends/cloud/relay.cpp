#include "backends/cloud/relay.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/algorithm/hex.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <charconv>

#include "async/sleep.hpp"
#include "backends/channel/guest_sandbox.hpp"
#include "core/base64.hpp"
#include "core/outcome.hpp"
#include "guest/layout.hpp"
#include "guest/mailbox.hpp"
#include "guest/sealed_message.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Kind = ProviderError::Kind;
using Direction = MessageLabel::Direction;

// How long calls may keep failing before the sandbox counts as lost. The wait is longest once a `put` has succeeded,
// and shortest while no frame can have reached the guest.
constexpr Duration kRetryTime = 30s;
constexpr Duration kRetryTimeIfUnconfirmed = 2s;
constexpr Duration kRetryTimeIfUnused = 200ms;

// A connection can die silently. The mailbox's commands are safe to repeat, so a slow call is soon retried, with twice
// the deadline.
constexpr Duration kFirstCallTime = 3s;
constexpr Duration kLongestCallTime = 12s;

// A `take` is a long poll, so its silence proves nothing. If its connection is in doubt, as when a `put` has had no
// answer for a while, the `take` is replaced by one that waits only briefly.
constexpr std::chrono::seconds kTakeWait = 20s;
constexpr std::chrono::seconds kTakeWaitInDoubt = 1s;
constexpr Duration kSilenceAfterPut = 2s;

// Rate-limits `take`, so that a program which prints all the time does not use up the account's requests. The output
// accumulates in the sandbox meanwhile.
constexpr Duration kBetweenSmallTakes = 100ms;
constexpr int kSmallTakesAtOnce = 20;
constexpr std::size_t kSmallBytes = 32 * kKiB;

// For each of the two steps of letting go, which hold up a restart.
constexpr Duration kTimeToLeave = 500ms;

// The driver of a cloud sandbox. The Channel talks to a local socket as usual, and two coroutines relay between that
// socket and the mailbox's `put` and `take` commands. Deleting the instance is left to Provider::remove.
class CloudDriver final : public SandboxDriver {
 public:
  CloudDriver(RestProvider& provider, MailboxAddress address)
      : socket_(provider.executor()),
        provider_(provider),
        address_(std::move(address)),
        key_(address_.key),
        silence_(provider.clock().make_alarm([this] {
          if (!is_put_answered_) replace_take();
        })) {}

  // Returns the Channel's socket. `first_message` is empty if it has yet to be taken. Throws std::system_error.
  UniqueFd begin_relaying(std::string first_message) {
    SocketPair sockets = make_socket_pair(SOCK_STREAM);
    socket_.assign(sockets.ours.release());
    carriers_ = 2;
    spawn(provider_.executor(), carry(send_messages()));
    spawn(provider_.executor(), carry(receive_messages(std::move(first_message))));
    return std::move(sockets.theirs);
  }

  Task<Kept> keep(KeepRequest /*request*/, std::string secret) override {
    address_.secret = std::move(secret);
    Kept kept{address_.to_handle(provider_.settings())};
    co_return kept;
  }

  // The channel gets a key of its own, because its messages are numbered afresh and their numbers are their nonces.
  Task<UniqueFd> reconnect() override {
    constexpr std::size_t kIdDigits = 2 * sizeof(ChannelId);
    is_confirmed_ = true;
    key_ = boost::algorithm::unhex(random_hex(2 * kMessageKeyBytes));
    const ChannelId next = std::stoull(random_hex(kIdDigits), nullptr, 16);
    const std::string sealed =
        to_base64(seal_message(address_.key, {Direction::new_channel, next}, key_ + address_.secret));
    for (Retries retries;;) {
      std::string arguments = fmt::format("reopen {} {} {}", channel_, next, sealed);
      const Answer answer = co_await call_mailbox(std::move(arguments), retries.call_time, stop_.get_token());
      if (answer && !stop_.stop_requested()) break;
      if (answer) throw std::runtime_error("the adoption was cancelled");
      co_await back_off(retries, answer.error());
    }
    channel_ = next;
    co_return begin_relaying("");
  }

  // The relaying goes on until the channel's last frames have been put.
  void begin_letting_go() override {
    letting_go_ = provider_.clock().after(kTimeToLeave, [this] { kill(); });
    if (!socket_.is_open()) kill();
  }

  // If `leave` fails, the guest only notices later that the daemon is gone.
  Task<> finish_letting_go() override {
    co_await await_end();
    std::ignore = co_await call_mailbox(fmt::format("leave {}", channel_), kTimeToLeave, std::stop_token());
  }

  Task<std::int64_t> finish_start() override { co_return 0; }

  // No provider reports out-of-memory kills, so a new command asks the sandbox's kernel. That works even if the
  // supervisor was the process that was killed.
  Task<int> out_of_memory_kills(bool is_suspected) override {
    if (!is_suspected) co_return memory_kills_;
    const Answer count = co_await call_mailbox("kills", 2 * kFirstCallTime, std::stop_token());
    if (count) std::from_chars(count->data(), count->data() + count->size(), memory_kills_);
    co_return memory_kills_;
  }

  Task<> set_frozen(bool is_frozen) override {
    if (is_frozen)
      throw Refused(RefusalCode::unsupported, "a sandbox on " + provider_.settings().name + " cannot be paused");
    co_return;
  }

  [[nodiscard]] std::optional<Folders> moved_folders() const override { return address_.folders; }
  [[nodiscard]] bool may_have_lost_answers() const override { return deliveries_ > 0; }

  [[nodiscard]] Clock* clock_if_remote() const override { return &provider_.clock(); }
  [[nodiscard]] bool is_channel_private() const override { return false; }

  void kill() override {
    stop_.request_stop();
    socket_.close();
  }

  Task<> await_end() override {
    while (carriers_ > 0) co_await ended_.wait();
  }

  Task<> remove() override { co_return; }

 private:
  using Answer = tl::expected<std::string, ProviderError>;

  // The state of one command's retries.
  struct Retries {
    std::optional<Instant> failing_since;
    Duration pause = 50ms;
    Duration call_time = kFirstCallTime;
  };

  Task<> carry(Task<> one_way) {
    try {
      co_await std::move(one_way);
    } catch (const std::runtime_error& error) {
      if (!stop_.stop_requested() && !letting_go_)
        spdlog::info("lost the sandbox {}: {}", address_.instance.id, error.what());
    }
    kill();
    --carriers_;
    ended_.notify();
  }

  Task<> send_messages() {
    for (std::uint64_t number = 1;; ++number) {
      // Wait before allocating, so that an idle sandbox holds no buffer.
      co_await socket_.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
      std::string bytes(kMostPutBytes, '\0');
      bytes.resize(co_await socket_.async_read_some(asio::buffer(bytes), asio::use_awaitable));
      next_take_ -= kBetweenSmallTakes;  // An answer is expected, so allow one extra `take`.
      const Instant sent = provider_.clock().now();
      is_put_answered_ = false;
      co_await put(number, std::move(bytes));
      silence_->set(provider_.clock().now() + kSilenceAfterPut);
      if (!std::exchange(is_confirmed_, true))
        provider_.note_round_trip(std::min(provider_.clock().now() - sent, kRetryTimeIfUnconfirmed));
    }
  }

  Task<> receive_messages(std::string message) {
    for (std::uint64_t number = 1;;) {
      std::string bytes;
      if (!message.empty()) bytes = read_message(number++, std::move(message));
      is_put_answered_ = is_put_answered_ || !bytes.empty();
      co_await asio::async_write(socket_, asio::buffer(bytes), asio::use_awaitable);
      const Instant now = provider_.clock().now();
      next_take_ = std::max(next_take_, now - (kSmallTakesAtOnce * kBetweenSmallTakes));
      if (bytes.size() < kSmallBytes) next_take_ += kBetweenSmallTakes;
      if (next_take_ > now) co_await sleep(provider_.clock(), next_take_ - now, stop_.get_token());
      message = co_await take(number);
    }
  }

  [[nodiscard]] std::string read_message(std::uint64_t number, std::string printed) const {
    const std::string sealed = from_base64(std::move(printed)).value_or("");
    std::optional<std::string> bytes = unseal_message(key_, {Direction::from_guest, number}, sealed);
    if (!bytes) throw std::runtime_error("its mailbox gave something other than a message");
    return std::move(*bytes);
  }

  [[nodiscard]] Duration retry_time() const {
    if (is_confirmed_) return kRetryTime;
    return deliveries_ > 0 ? kRetryTimeIfUnconfirmed : kRetryTimeIfUnused;
  }

  Task<> put(std::uint64_t number, std::string bytes) {
    const std::string sealed = seal_message(key_, {Direction::to_guest, number}, bytes);
    const std::string arguments = fmt::format("put {} {} {}", channel_, number, to_base64(sealed));
    for (Retries retries;;) {
      ++deliveries_;
      const Answer answer = co_await call_mailbox(arguments, retries.call_time, stop_.get_token());
      if (answer) co_return;
      const Kind kind = answer.error().kind();
      if (kind != Kind::unclear && kind != Kind::vanished) --deliveries_;
      if (kind == Kind::unclear) replace_take();
      co_await back_off(retries, answer.error());
    }
  }

  Task<std::string> take(std::uint64_t number) {
    for (Retries retries;;) {
      take_stop_ = std::stop_source();
      const std::stop_callback on_kill(stop_.get_token(), [this] { take_stop_.request_stop(); });
      const std::chrono::seconds wait = is_take_in_doubt_ ? kTakeWaitInDoubt : kTakeWait;
      std::string arguments = fmt::format("take {} {} {}", channel_, number, wait.count());
      Answer answer = co_await call_mailbox(std::move(arguments), wait + retries.call_time, take_stop_.get_token());
      is_take_in_doubt_ = !answer;
      if (answer) co_return std::move(*answer);
      const bool was_replaced = take_stop_.stop_requested() && !stop_.stop_requested();
      if (!was_replaced) co_await back_off(retries, answer.error());
    }
  }

  void replace_take() {
    if (!is_take_in_doubt_) take_stop_.request_stop();
  }

  // Waits before the next try, or throws the error if no try is left.
  Task<> back_off(Retries& retries, ProviderError error) {
    Clock& clock = provider_.clock();
    if (!retries.failing_since) retries.failing_since = clock.now();
    const bool is_gone = error.kind() == Kind::gone || error.kind() == Kind::vanished;
    const bool is_out_of_time = clock.now() - *retries.failing_since >= retry_time();
    if (is_gone || is_out_of_time || stop_.stop_requested()) throw std::runtime_error(error.what());
    const Duration pause = std::max(retries.pause, std::min(error.retry_after(), retry_time()));
    retries.pause = std::min<Duration>(2 * pause, 2s);
    retries.call_time = std::min(2 * retries.call_time, kLongestCallTime);
    co_await sleep(clock, pause, stop_.get_token());
  }

  Task<Answer> call_mailbox(std::string arguments, Duration deadline, std::stop_token stop) {
    std::string script = fmt::format("exec {} {}", layout::moved(layout::kGuest, address_.folders.payload), arguments);
    CommandResult result;
    try {
      result = co_await provider_.execute(address_.instance, std::move(script), deadline, std::move(stop));
    } catch (const ProviderError& error) {
      co_return tl::make_unexpected(error);
    }
    if (result.exit_code == 0) co_return std::move(result.output);
    if (result.exit_code == kExitGuestEnded)
      co_return tl::make_unexpected(ProviderError(Kind::gone, "its guest has ended"));
    if (result.exit_code == kExitOtherChannel) {
      // Only `reopen` prints the present channel, which its next try then replaces.
      std::from_chars(result.output.data(), result.output.data() + result.output.size(), channel_);
      const Kind kind = result.output.empty() ? Kind::gone : Kind::refused;
      co_return tl::make_unexpected(ProviderError(kind, "its mailbox has another daemon's channel"));
    }
    const std::string cause = fmt::format("its mailbox exited with {}", result.exit_code);
    co_return tl::make_unexpected(ProviderError(Kind::unclear, cause));
  }

  asio::posix::stream_descriptor socket_;
  RestProvider& provider_;
  MailboxAddress address_;
  ChannelId channel_ = kFirstChannel;
  std::string key_;  // The channel's.
  std::unique_ptr<Alarm> silence_;
  std::unique_ptr<Alarm> letting_go_;
  std::stop_source stop_;
  std::stop_source take_stop_;  // Cancels the `take` that is under way.
  bool is_take_in_doubt_ = false;
  bool is_put_answered_ = true;
  int memory_kills_ = 0;
  std::int64_t deliveries_ = 0;  // Calls that may have reached the guest with frames.
  bool is_confirmed_ = false;    // Whether any `put` has succeeded, an earlier daemon's too.
  Instant next_take_;
  int carriers_ = 0;  // How many of the two relaying coroutines are still running.
  Condition ended_;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> relay_guest(RestProvider& provider, MailboxAddress address,
                                                           std::string first_message, const Template& spec,
                                                           std::stop_token stop) {
  auto driver = std::make_unique<CloudDriver>(provider, std::move(address));
  UniqueFd channel;
  try {
    channel = driver->begin_relaying(std::move(first_message));
  } catch (const std::system_error& error) {
    co_return tl::make_unexpected(StartFailure{error.what()});
  }
  co_return co_await connect_guest(std::move(channel), std::move(driver), spec, std::move(stop));
}

std::unique_ptr<Sandbox> relay_adopted_guest(RestProvider& provider, MailboxAddress address, const Template& spec) {
  auto driver = std::make_unique<CloudDriver>(provider, std::move(address));
  return adopt_guest(provider.executor(), std::move(driver), spec, /*is_frozen=*/false);
}

}  // namespace sandfleet
