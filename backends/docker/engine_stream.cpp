#include "backends/docker/engine_stream.hpp"

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "os/keep_alive.hpp"

namespace sandfleet {
namespace {

using Local = asio::local::stream_protocol;
using Tcp = asio::ip::tcp;

template <typename Stream>
class AsioEngineStream : public EngineStream {
 public:
  AsioEngineStream(const Engine& engine, Stream stream) : engine_(engine), stream_(std::move(stream)) {}

  Task<std::size_t> read_some(std::span<char> room) override {
    return stream_.async_read_some(asio::buffer(room.data(), room.size()), asio::use_awaitable);
  }

  Task<> write(std::string_view bytes) override {
    co_await asio::async_write(stream_, asio::buffer(bytes), asio::use_awaitable);
  }

  void close() override {
    boost::system::error_code ignored;
    stream_.lowest_layer().close(ignored);
  }

 protected:
  [[nodiscard]] const Engine& engine() const { return engine_; }
  [[nodiscard]] Stream& stream() { return stream_; }

 private:
  const Engine& engine_;
  Stream stream_;
};

class UnixEngineStream final : public AsioEngineStream<Local::socket> {
 public:
  explicit UnixEngineStream(const Engine& engine) : AsioEngineStream(engine, Local::socket(engine.executor())) {}

  Task<> connect() override {
    const Local::endpoint address(engine().settings().socket);
    co_await stream().async_connect(address, asio::use_awaitable);
  }
};

class TlsEngineStream final : public AsioEngineStream<asio::ssl::stream<Tcp::socket>> {
 public:
  TlsEngineStream(const Engine& engine, asio::ssl::context& context)
      : AsioEngineStream(engine, {engine.executor(), context}) {}

  Task<> connect() override {
    const std::string& address = engine().settings().address;
    const std::string port = address.substr(address.rfind(':') + 1);
    std::string host = address.substr(0, address.rfind(':'));
    if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
    Tcp::resolver resolver(engine().executor());
    const auto endpoints = co_await resolver.async_resolve(host, port, asio::use_awaitable);
    Tcp::socket& socket = stream().next_layer();
    co_await asio::async_connect(socket, endpoints, asio::use_awaitable);
    keep_alive(socket.native_handle());
    stream().set_verify_callback(asio::ssl::host_name_verification(host));
    co_await stream().async_handshake(asio::ssl::stream_base::client, asio::use_awaitable);
  }
};

}  // namespace

std::unique_ptr<EngineStream> make_engine_stream(const Engine& engine) {
  if (engine.settings().address.empty()) return std::make_unique<UnixEngineStream>(engine);
  // The files are read for each connection, so that renewed certificates need no restart. The stream does not need
  // `context` to stay alive.
  const TlsFiles files = engine.tls_files();
  asio::ssl::context context(asio::ssl::context::tls_client);
  context.load_verify_file(files.authority);
  context.use_certificate_chain_file(files.certificate);
  context.use_private_key_file(files.key, asio::ssl::context::pem);
  context.set_verify_mode(asio::ssl::verify_peer);
  return std::make_unique<TlsEngineStream>(engine, context);
}

}  // namespace sandfleet
