#include "api/http/tls_front.hpp"

#include <fmt/core.h>

#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>
#include <unordered_set>

#include "api/http/socket.hpp"
#include "async/condition.hpp"
#include "async/into.hpp"
#include "async/pacing.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;

constexpr Duration kHandshakeTime = std::chrono::seconds(10);
constexpr Duration kNever = std::chrono::days(3650);
constexpr std::size_t kChunkBytes = 16'384;

asio::ssl::context make_context(const TlsSettings& files) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  // Without a callback, OpenSSL would ask for a pass phrase on the terminal.
  context.set_password_callback([](std::size_t, asio::ssl::context::password_purpose) { return std::string(); });
  try {
    context.use_certificate_chain(asio::buffer(read_file(files.certificate)));
    context.use_private_key(asio::buffer(read_file(files.key)), asio::ssl::context::pem);
    if (SSL_CTX_check_private_key(context.native_handle()) != 1)
      throw std::runtime_error("the key is not the certificate's");
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("cannot serve TLS with {} and {}: {}", files.certificate, files.key, error.what()));
  }
  return context;
}

}  // namespace

struct TlsFront::State {
  Executor executor;
  Clock& clock;
  TlsSettings files;
  std::shared_ptr<asio::ssl::context> context;
  std::unordered_set<Relay*> relays;
  Condition relay_ended;
};

// Copies bytes both ways between one TLS client and the server's plain socket. Its two coroutines own it, and it ends
// when both directions have closed or a deadline passes.
class TlsFront::Relay {
 public:
  Relay(State& front, UniqueFd client, UniqueFd plain)
      : front_(front),
        context_(front.context),
        client_(ClientSocket(front.executor, {AF_INET, IPPROTO_TCP}, client.release()), *context_),
        plain_(front.executor, {AF_UNIX, 0}, plain.release()),
        deadline_(front.clock.after(kHandshakeTime, [this] { close(); })) {
    front_.relays.insert(this);
  }

  void close() {
    error_code ignored;
    client_.next_layer().close(ignored);
    plain_.close(ignored);
  }

  static Task<> run(std::shared_ptr<Relay> self) {
    error_code error;
    // A handshake takes as long as a warm run, so many clients' handshakes take turns on the event loop.
    co_await self->client_.next_layer().async_wait(ClientSocket::wait_read, into(error));
    if (!error) co_await next_turn();
    if (!error) co_await self->client_.async_handshake(asio::ssl::stream_base::server, into(error));
    if (!error) {
      spawn(self->front_.executor, pass_requests(self));
      co_await self->pass_replies();
    }
    self->close();
    self->deadline_.reset();
    self->front_.relays.erase(self.get());
    self->front_.relay_ended.notify();
  }

 private:
  static Task<> pass_requests(std::shared_ptr<Relay> self) {
    std::string chunk(kChunkBytes, '\0');
    error_code error;
    while (!error) {
      const std::size_t size = co_await self->client_.async_read_some(asio::buffer(chunk), into(error));
      if (!error) co_await asio::async_write(self->plain_, asio::buffer(chunk, size), into(error));
    }
    self->plain_.shutdown(ClientSocket::shutdown_send, error);
    self->is_passing_requests_ = false;
    self->requests_ended_.notify();
  }

  Task<> pass_replies() {
    std::string chunk(kChunkBytes, '\0');
    for (error_code error; !error;) {
      deadline_->set(front_.clock.now() + kNever);
      const std::size_t size = co_await plain_.async_read_some(asio::buffer(chunk), into(error));
      deadline_->set(front_.clock.now() + kStallTime);
      if (!error) co_await asio::async_write(client_, asio::buffer(chunk, size), into(error));
    }
    // Closing with input unread would reset the connection, and the client might never see a refusal.
    error_code ignored;
    client_.next_layer().shutdown(ClientSocket::shutdown_send, ignored);
    deadline_->set(front_.clock.now() + kHandshakeTime);
    while (is_passing_requests_) co_await requests_ended_.wait();
  }

  State& front_;
  std::shared_ptr<asio::ssl::context> context_;
  asio::ssl::stream<ClientSocket> client_;
  ClientSocket plain_;
  std::unique_ptr<Alarm> deadline_;
  bool is_passing_requests_ = true;
  Condition requests_ended_;
};

TlsFront::TlsFront(const Executor& executor, Clock& clock, TlsSettings files)
    : state_(new State{executor, clock, std::move(files)}) {
  read_files_again();
}

TlsFront::~TlsFront() = default;

void TlsFront::read_files_again() {
  state_->context = std::make_shared<asio::ssl::context>(make_context(state_->files));
}

UniqueFd TlsFront::unwrap(UniqueFd client) {
  SocketPair plain = make_socket_pair(SOCK_STREAM);
  spawn(state_->executor, Relay::run(std::make_shared<Relay>(*state_, std::move(client), std::move(plain.ours))));
  return std::move(plain.theirs);
}

Task<> TlsFront::finish(Duration grace) {
  const auto deadline = state_->clock.after(grace, [this] {
    for (Relay* relay : state_->relays) relay->close();
  });
  while (!state_->relays.empty()) co_await state_->relay_ended.wait();
}

}  // namespace sandfleet
