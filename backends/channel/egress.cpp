#include "backends/channel/egress.hpp"

#include <boost/asio/steady_timer.hpp>

#include "async/into.hpp"
#include "async/pacing.hpp"

namespace sandfleet {
namespace {

// Each connection can hold a window of the daemon's memory. Further connections wait in the guest's listen backlog.
constexpr int kMostConnections = 128;

}  // namespace

class Egress::Connection final : public ProxyClient {
 public:
  Connection(std::shared_ptr<Channel> channel, const std::stop_token& stop, FrameType opening = FrameType::accept,
             std::string payload = {})
      : channel_(std::move(channel)),
        stream_(channel_),
        stop_(stop),
        on_stop_(stop, [this] { ended_.request_stop(); }) {
    stream_.send(opening, std::move(payload));
  }

  Task<bool> await_connected() {
    const std::optional<Channel::Message> message = co_await stream_.receive(ended_.get_token());
    co_return message && message->type == FrameType::started;
  }

  Task<std::string> read() override {
    std::optional<Channel::Message> message = co_await stream_.receive(ended_.get_token());
    if (message && message->type == FrameType::data) co_return std::move(message->payload);
    // Anything but data ends the connection, so cancel any write that is still waiting for credit.
    ended_.request_stop();
    co_return std::string();
  }

  Task<bool> write(std::string_view bytes) override {
    if (Pacer().is_due_after(bytes.size())) co_await next_turn();
    stream_.send_data(bytes);
    co_return co_await stream_.await_sent(ended_.get_token());
  }

  void end_output() override { stream_.send(FrameType::end); }
  void hang_up() override { stream_.send(FrameType::end, "hang up"); }

  Task<std::unique_ptr<ProxyClient>> connect_inside(std::string address, int port) override {
    auto server = std::make_unique<Connection>(channel_, stop_, FrameType::connect,
                                               PayloadWriter().text(address).number(port).bytes());
    const bool is_connected = co_await server->await_connected();
    if (!is_connected) server.reset();
    co_return std::move(server);
  }

 private:
  std::shared_ptr<Channel> channel_;
  Channel::Stream stream_;
  std::stop_token stop_;
  std::stop_source ended_;
  std::stop_callback<std::function<void()>> on_stop_;
};

Egress::Egress(Executor executor, std::shared_ptr<Channel> channel, const std::vector<std::string>& network)
    : executor_(std::move(executor)), channel_(std::move(channel)), rules_(network) {
  spawn(executor_, accept(std::make_unique<Connection>(channel_, stop_.get_token())));
}

Task<> Egress::accept(std::unique_ptr<Connection> next) {
  asio::steady_timer pause(executor_);
  const std::stop_callback on_stop(stop_.get_token(), [&pause] { pause.cancel(); });
  while (!stop_.stop_requested()) {
    const bool has_client = co_await next->await_connected();
    if (has_client) {
      co_await next_turn();  // Opening a connection takes many system calls, and a guest can ask for any number.
      ++tasks_;
      spawn(executor_, serve(std::move(next)));
    } else if (!stop_.stop_requested()) {
      boost::system::error_code cancelled;
      pause.expires_after(std::chrono::seconds(1));  // The guest is out of descriptors, or is gone.
      co_await pause.async_wait(into(cancelled));
    }
    while (tasks_ > kMostConnections) co_await task_ended_.wait();
    next = std::make_unique<Connection>(channel_, stop_.get_token());
  }
  --tasks_;
  task_ended_.notify();
}

Task<> Egress::serve(std::unique_ptr<Connection> connection) {
  std::function<void(Denial)> pass_on = [this](Denial denial) {
    if (denied_) denied_(std::move(denial));
  };
  co_await serve_proxy_client(*connection, rules_, lookups_, std::move(pass_on), stop_.get_token());
  --tasks_;
  task_ended_.notify();
}

Task<> Egress::close() {
  stop_.request_stop();
  while (tasks_ > 0) co_await task_ended_.wait();
}

}  // namespace sandfleet
