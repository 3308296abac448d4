#include "backends/cloud/relay.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "async/sleep.hpp"
#include "backends/guest/guest_sandbox.hpp"
#include "core/base64.hpp"
#include "core/outcome.hpp"
#include "guest/layout.hpp"
#include "guest/mailbox.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Kind = ProviderError::Kind;

// How long calls may fail before a sandbox that has work in it counts as lost. An unused one is not worth a wait.
constexpr Duration kPatience = 30s;
constexpr Duration kPatienceIfUnconfirmed = 2s;
constexpr Duration kPatienceIfUnused = 200ms;

// A program that prints all the time must not use up the account's requests. What it prints is gathered meanwhile.
constexpr Duration kBetweenSmallTakes = 100ms;
constexpr int kSmallTakesAtOnce = 20;
constexpr std::size_t kSmallBytes = 32 * kKiB;

class Relay final : public Enclosure {
 public:
  Relay(const Executor& executor, UniqueFd socket, RestProvider& provider, Instance instance, Folders folders,
        std::string first_message)
      : socket_(executor, socket.release()),
        provider_(provider),
        instance_(std::move(instance)),
        folders_(std::move(folders)) {
    spawn(executor, carry(send_messages()));
    spawn(executor, carry(receive_messages(std::move(first_message))));
  }

  Task<std::int64_t> settle() override { co_return 0; }
  Task<int> out_of_memory_kills(bool /*is_suspected*/) override { co_return 0; }  // No provider tells.

  Task<> set_frozen(bool is_frozen) override {
    if (is_frozen)
      throw Refused(RefusalCode::unsupported, "a sandbox on " + provider_.settings().name + " cannot be paused");
    co_return;
  }

  [[nodiscard]] std::optional<Folders> moved_folders() const override { return folders_; }
  [[nodiscard]] bool may_have_lost_answers() const override { return deliveries_ > 0; }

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
  Task<> carry(Task<> one_way) {
    try {
      co_await std::move(one_way);
    } catch (const std::runtime_error& error) {
      if (!stop_.stop_requested()) spdlog::info("lost the sandbox {}: {}", instance_.id, error.what());
    }
    kill();
    --carriers_;
    ended_.notify();
  }

  Task<> send_messages() {
    for (std::uint64_t number = 1;; ++number) {
      // Waiting first spares an idle sandbox the buffer.
      co_await socket_.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
      std::string bytes(kMostPutBytes, '\0');
      bytes.resize(co_await socket_.async_read_some(asio::buffer(bytes), asio::use_awaitable));
      next_take_ -= kBetweenSmallTakes;  // Its answer is asked for.
      const Instant sent = provider_.clock().now();
      co_await call_mailbox(fmt::format("put {} {}", number, to_base64(bytes)), /*delivers=*/true);
      if (!std::exchange(is_confirmed_, true))
        provider_.note_round_trip(std::min(provider_.clock().now() - sent, kPatienceIfUnconfirmed));
    }
  }

  Task<> receive_messages(std::string message) {
    for (std::uint64_t number = 1;;) {
      const std::optional<std::string> bytes = from_base64(std::move(message));
      if (!bytes) throw std::runtime_error("its mailbox gave something other than a message");
      if (!bytes->empty()) ++number;
      co_await asio::async_write(socket_, asio::buffer(*bytes), asio::use_awaitable);
      const Instant now = provider_.clock().now();
      next_take_ = std::max(next_take_, now - (kSmallTakesAtOnce * kBetweenSmallTakes));
      if (bytes->size() < kSmallBytes) next_take_ += kBetweenSmallTakes;
      if (next_take_ > now) co_await sleep(provider_.clock(), next_take_ - now, stop_.get_token());
      message = co_await call_mailbox(fmt::format("take {}", number), /*delivers=*/false);
    }
  }

  [[nodiscard]] Duration patience() const {
    if (is_confirmed_) return kPatience;
    return deliveries_ > 0 ? kPatienceIfUnconfirmed : kPatienceIfUnused;
  }

  Task<std::string> call_mailbox(std::string arguments, bool delivers) {
    const std::string script = fmt::format("exec {} {}", layout::moved(layout::kGuest, folders_.payload), arguments);
    Clock& clock = provider_.clock();
    std::optional<Instant> failing_since;
    for (Duration pause = 50ms;; pause = std::min<Duration>(2 * pause, 2s)) {
      deliveries_ += int{delivers};
      try {
        CommandResult result = co_await provider_.execute(instance_, script, stop_.get_token());
        if (result.exit_code == 0) co_return std::move(result.output);
        if (result.exit_code != kExitGuestEnded) {
          throw ProviderError(Kind::unclear, fmt::format("its mailbox exited with {}", result.exit_code));
        }
        throw ProviderError(Kind::gone, "its guest has ended");
      } catch (const ProviderError& error) {
        const bool is_gone = error.kind() == Kind::gone || error.kind() == Kind::vanished;
        if (error.kind() != Kind::unclear && error.kind() != Kind::vanished) deliveries_ -= int{delivers};
        if (!failing_since) failing_since = clock.now();
        const bool is_out_of_patience = clock.now() - *failing_since >= patience();
        if (is_gone || is_out_of_patience || stop_.stop_requested()) throw;
        pause = std::max(pause, std::min(error.retry_after(), patience()));
      }
      co_await sleep(clock, pause, stop_.get_token());
    }
  }

  asio::posix::stream_descriptor socket_;
  RestProvider& provider_;
  Instance instance_;
  Folders folders_;
  std::stop_source stop_;
  std::int64_t deliveries_ = 0;  // Calls that may have reached the guest with frames.
  bool is_confirmed_ = false;
  Instant next_take_;
  int carriers_ = 2;
  Condition ended_;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> relay_guest(RestProvider& provider, Instance instance, Folders folders,
                                                           std::string first_message, const Template& spec,
                                                           std::stop_token stop) {
  const Executor executor = co_await asio::this_coro::executor;
  SocketPair sockets;
  try {
    sockets = make_socket_pair(SOCK_STREAM);
  } catch (const std::system_error& error) {
    co_return tl::make_unexpected(StartFailure{error.what()});
  }
  auto relay = std::make_unique<Relay>(executor, std::move(sockets.ours), provider, std::move(instance),
                                       std::move(folders), std::move(first_message));
  co_return co_await connect_guest(std::move(sockets.theirs), std::move(relay), spec, std::move(stop));
}

}  // namespace sandfleet
