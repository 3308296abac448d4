#include "net/socks_tunnel.hpp"

#include <boost/asio/ip/address.hpp>
#include <stdexcept>

#include "async/pacing.hpp"

namespace sandfleet {
namespace {

constexpr char kVersion = 5;
constexpr char kLoginVersion = 1;
constexpr char kNoLogin = 0;
constexpr char kPasswordLogin = 2;
constexpr char kConnect = 1;
constexpr char kIpv4 = 1;
constexpr char kName = 3;
constexpr char kIpv6 = 4;
constexpr const char* kNotSocks = "the proxy does not speak SOCKS5";

// Ends a handshake. `open` turns it into a Failure.
class HandshakeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// `text` has at most 255 bytes, as the API checks.
std::string with_length(const std::string& text) { return static_cast<char>(text.size()) + text; }

std::string encode_host(const std::string& host) {
  boost::system::error_code error;
  const asio::ip::address address = asio::ip::make_address(host, error);
  if (error) return kName + with_length(host);
  const auto as_text = [](const auto& bytes) { return std::string(bytes.begin(), bytes.end()); };
  return address.is_v4() ? kIpv4 + as_text(address.to_v4().to_bytes()) : kIpv6 + as_text(address.to_v6().to_bytes());
}

std::string describe_refusal(std::uint8_t code) {
  switch (code) {
    case 2:
      return "the proxy's rules do not allow it";
    case 5:
      return "the server refused the proxy's connection";
    default:
      return "the proxy cannot reach it (SOCKS5 reply " + std::to_string(code) + ")";
  }
}

}  // namespace

Task<std::optional<SocksTunnel::Failure>> SocksTunnel::open(const SocksProxy& proxy, TlsContext trust, std::string host,
                                                            int port) {
  if (proxy.has_tls) {
    co_await next_turn();  // A handshake takes as long as a warm run.
    const std::string name = proxy.tls_name.empty() ? proxy.host : proxy.tls_name;
    const std::string why = co_await tls_.emplace(to_proxy_).connect(name, std::move(trust));
    if (!why.empty()) co_return Failure{.text = "the proxy's TLS cannot be verified: " + why};
  }
  try {
    co_await log_in(proxy);
    const std::uint8_t code = co_await ask_for(std::move(host), port);
    if (code != 0) co_return Failure{.text = describe_refusal(code), .is_of_address = true};
  } catch (const HandshakeError& error) {
    co_return Failure{.text = error.what()};
  }
  co_return std::nullopt;
}

Task<> SocksTunnel::log_in(const SocksProxy& proxy) {
  std::string methods(1, kNoLogin);
  if (!proxy.username.empty()) methods += kPasswordLogin;
  const std::string choice = co_await exchange(kVersion + with_length(methods), 2);
  if (choice[0] != kVersion) throw HandshakeError(kNotSocks);
  if (methods.find(choice[1]) == std::string::npos) throw HandshakeError("the proxy wants another kind of login");
  if (choice[1] == kNoLogin) co_return;
  std::string login = kLoginVersion + with_length(proxy.username) + with_length(proxy.password);
  const std::string verdict = co_await exchange(std::move(login), 2);
  if (verdict[1] != 0) throw HandshakeError("the proxy refused the login");
}

// Returns the code of the proxy's reply, which is 0 if it has connected.
Task<std::uint8_t> SocksTunnel::ask_for(std::string host, int port) {
  std::string request{kVersion, kConnect, 0};
  request += encode_host(host) + static_cast<char>(port >> 8) + static_cast<char>(port & 0xff);
  const std::string reply = co_await exchange(std::move(request), 4);
  if (reply[0] != kVersion) throw HandshakeError(kNotSocks);
  if (reply[1] != 0) co_return static_cast<std::uint8_t>(reply[1]);

  // The reply ends with the address and the port that the proxy connects from, which are of no use here.
  std::size_t address_bytes = reply[3] == kIpv4 ? 4 : 16;
  if (reply[3] == kName) {
    const std::string length = co_await take(1);
    address_bytes = static_cast<std::uint8_t>(length[0]);
  } else if (reply[3] != kIpv4 && reply[3] != kIpv6) {
    throw HandshakeError(kNotSocks);
  }
  co_await take(address_bytes + 2);
  co_return 0;
}

Task<std::string> SocksTunnel::exchange(std::string request, std::size_t reply_bytes) {
  co_await carrier().write(request);  // If this fails, so does the read.
  co_return co_await take(reply_bytes);
}

Task<std::string> SocksTunnel::take(std::size_t bytes) {
  while (unread_.size() < bytes) {
    const std::optional<std::string_view> more = co_await carrier().read();
    if (!more || more->empty()) throw HandshakeError("the proxy closed the connection, or did not answer in time");
    unread_ += *more;
  }
  std::string taken = unread_.substr(0, bytes);
  unread_.erase(0, bytes);
  co_return taken;
}

Task<std::optional<std::string_view>> SocksTunnel::read() {
  last_read_ = std::exchange(unread_, {});
  if (last_read_.empty()) co_return co_await carrier().read();
  co_return last_read_;
}

}  // namespace sandfleet
