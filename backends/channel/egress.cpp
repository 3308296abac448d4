#include "backends/channel/egress.hpp"

#include <boost/asio/steady_timer.hpp>

#include "async/into.hpp"
#include "async/pacing.hpp"
#include "net/direct_egress.hpp"
#include "net/egress_proxy.hpp"

namespace sandfleet {

// The stream of one connection or one lookup.
class Egress::Connection final : public ProxyClient, public DirectClient {
 public:
  Connection(std::shared_ptr<Channel> channel, const std::stop_token& stop, FrameType opening, std::string payload)
      : channel_(std::move(channel)),
        stream_(channel_),
        stop_(stop),
        on_stop_(stop, [this] { ended_.request_stop(); }) {
    stream_.join_data();
    stream_.send(opening, std::move(payload));
  }

  Task<bool> await_connected() {
    std::optional<Channel::Message> message = co_await stream_.receive(ended_.get_token());
    if (!message || message->type != FrameType::started) co_return false;
    if (message->payload.size() <= kMostRequestBytes) request_ = std::move(message->payload);
    co_return true;
  }

  // The payload of the guest's `started`.
  [[nodiscard]] const std::string& request() const { return request_; }

  Task<std::optional<std::string>> receive() override {
    std::optional<Channel::Message> message = co_await stream_.receive(ended_.get_token());
    if (message && message->type == FrameType::data) co_return std::move(message->payload);
    if (message && message->type == FrameType::half_close) co_return std::string();
    // Anything else ends the connection, so cancel any write that is still waiting for credit.
    ended_.request_stop();
    co_return std::nullopt;
  }

  Task<std::string> read() override {
    std::optional<std::string> bytes = co_await receive();
    if (bytes && !bytes->empty()) co_return std::move(*bytes);
    ended_.request_stop();  // A connection to the proxy is never half closed.
    co_return std::string();
  }

  Task<bool> write(std::string_view bytes) override {
    if (Pacer().is_due_after(bytes.size())) co_await next_turn();
    stream_.send_data(bytes);
    co_return co_await stream_.await_sent(ended_.get_token());
  }

  void end_output() override { stream_.send(FrameType::end); }
  void hang_up() override { stream_.send(FrameType::end, "hang up"); }
  void half_close() override { stream_.send(FrameType::half_close); }
  void reset() override { stream_.send(FrameType::end); }

  void answer(Verdict verdict) override {
    stream_.send(FrameType::verdict, PayloadWriter().number(static_cast<std::uint32_t>(verdict)).bytes());
  }

  Task<std::unique_ptr<ProxyClient>> connect_inside(std::string address, int port) override {
    auto server = std::make_unique<Connection>(channel_, stop_, FrameType::connect,
                                               PayloadWriter().text(address).number(port).bytes());
    const bool is_connected = co_await server->await_connected();
    if (!is_connected) server.reset();
    co_return std::move(server);
  }

 private:
  static constexpr std::size_t kMostRequestBytes = 512;  // Any name and port fit.

  std::shared_ptr<Channel> channel_;
  Channel::Stream stream_;
  std::string request_;
  std::stop_token stop_;
  std::stop_source ended_;
  std::stop_callback<std::function<void()>> on_stop_;
};

Egress::Egress(Executor executor, std::shared_ptr<Channel> channel, const std::vector<std::string>& network)
    : executor_(std::move(executor)),
      channel_(std::move(channel)),
      context_{.rules = EgressRules(network), .stop = stop_.get_token()} {
  context_.on_denial = [this](Denial denial) {
    if (denied_) denied_(std::move(denial));
  };
  offer(proxy_);
}

void Egress::serve_direct_network() {
  if (stop_.stop_requested()) return;
  const std::vector<int> ports = context_.rules.host_ports();
  PayloadWriter payload;
  payload.number(static_cast<std::uint32_t>(ports.size()));
  for (const int port : ports) payload.number(port);
  direct_.payload = payload.bytes();
  offer(direct_);
  offer(lookups_);
}

void Egress::offer(Service& service) {
  ++tasks_;
  spawn(executor_, accept(service, open(service)));
}

std::unique_ptr<Egress::Connection> Egress::open(const Service& service) {
  return std::make_unique<Connection>(channel_, stop_.get_token(), service.opening, service.payload);
}

Task<> Egress::accept(Service& service, std::unique_ptr<Connection> next) {
  asio::steady_timer pause(executor_);
  const std::stop_callback on_stop(stop_.get_token(), [&pause] { pause.cancel(); });
  while (!stop_.stop_requested()) {
    const bool has_client = co_await next->await_connected();
    if (has_client) {
      co_await next_turn();  // Opening a connection takes many system calls, and a guest can ask for any number.
      ++tasks_;
      ++service.serving;
      spawn(executor_, serve(service, std::move(next)));
    } else if (!stop_.stop_requested()) {
      boost::system::error_code cancelled;
      pause.expires_after(std::chrono::seconds(1));  // The guest is out of descriptors, or is gone.
      co_await pause.async_wait(into(cancelled));
    }
    while (service.serving >= service.most) co_await task_ended_.wait();
    next = open(service);
  }
  --tasks_;
  task_ended_.notify();
}

Task<> Egress::serve(Service& service, std::unique_ptr<Connection> connection) {
  if (service.opening == FrameType::accept) {
    co_await serve_proxy_client(*connection, context_);
  } else {
    co_await serve_direct(service.opening, *connection);
  }
  --service.serving;
  --tasks_;
  task_ended_.notify();
}

Task<> Egress::serve_direct(FrameType kind, Connection& connection) {
  std::string host;
  std::uint32_t port = 0;
  try {
    PayloadReader request(connection.request());
    host = request.text();
    if (kind == FrameType::intercept) port = request.number();
  } catch (const ProtocolError&) {
    co_return;  // Dropping the stream harms only the guest that garbled it.
  }
  if (kind == FrameType::intercept) co_return co_await serve_direct_client(connection, std::move(host), port, context_);
  const Verdict verdict = co_await judge_name(std::move(host), context_);
  connection.answer(verdict);
}

Task<> Egress::close() {
  stop_.request_stop();
  while (tasks_ > 0) co_await task_ended_.wait();
}

}  // namespace sandfleet
