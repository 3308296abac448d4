#include "net/credential_proxy.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <boost/algorithm/string/predicate.hpp>

#include "async/pacing.hpp"
#include "net/message_reader.hpp"
#include "net/stream_mask.hpp"
#include "net/tls_stream.hpp"

namespace sandfleet {
namespace {

namespace http = boost::beast::http;
using Request = MessageReader</*is_request=*/true>;
using Reply = MessageReader</*is_request=*/false>;

// A connection to a server that takes turns with other large jobs.
class PacedStream final : public ByteStream {
 public:
  explicit PacedStream(Outbound& server) : server_(server) {}

  Task<std::optional<std::string_view>> read() override {
    const std::optional<std::string_view> bytes = co_await server_.stream().read();
    if (bytes && pacer_.is_due_after(bytes->size())) co_await next_turn();
    co_return bytes;
  }

  Task<bool> write(std::string_view bytes) override { return server_.stream().write(bytes); }
  void close() override { server_.close(); }

 private:
  Outbound& server_;
  Pacer pacer_;
};

// Whether the body is in a form in which no secret could be found.
bool is_encoded(const Reply& reply) {
  const auto is_coding = [](const auto& header) {
    if (header.name() == http::field::transfer_encoding) return !boost::iequals(header.value(), "chunked");
    return header.name() == http::field::content_encoding && !boost::iequals(header.value(), "identity");
  };
  return !reply.is_complete() && std::any_of(reply.head().begin(), reply.head().end(), is_coding);
}

// One program's connection, with one request after another.
class CredentialSession {
 public:
  CredentialSession(ByteStream& program, Outbound& server, const EgressContext& context)
      : context_(context), outbound_(server), host_(server.host()), port_(server.port()), program_(program) {}

  Task<bool> run() {
    const Template* spec = context_.credentials.current_template();
    if (spec == nullptr || !spec->signer) co_return false;
    const TlsContext as_host = spec->signer->context_as(host_);
    co_await next_turn();  // A handshake takes as long as a warm run.
    const std::string failure = co_await program_.accept(as_host);
    if (!failure.empty()) co_return false;
    Outcome outcome = Outcome::goes_on;
    while (outcome == Outcome::goes_on) outcome = co_await serve_request();
    if (outcome == Outcome::cut_short) co_return false;
    co_await program_.shut_down();
    co_return true;
  }

 private:
  enum class Outcome : std::uint8_t { goes_on, is_over, cut_short };

  Task<Outcome> serve_request() {
    const std::string no_request = co_await request_.read_head();
    if (!no_request.empty()) co_return Outcome::is_over;
    co_await next_turn();
    if (const std::string why = why_misdirected(); !why.empty())
      co_return co_await refuse("421 Misdirected Request", why);
    const std::string unreachable = co_await reach_server();
    if (!unreachable.empty()) co_return co_await refuse("502 Bad Gateway", unreachable);
    // It may have been changed or taken away since the last request.
    const std::optional<Credential> credential = context_.find_credential(host_, port_);
    if (!credential) co_return Outcome::is_over;
    context_.credentials.on_use(credential_key(host_, port_));
    const bool has_read_request = co_await send_request(*credential);
    if (!has_read_request) co_return Outcome::cut_short;

    Reply reply(*server_);
    std::string why = co_await reply.read_head(request_.head().method() == http::verb::head);
    if (why.empty() && reply.head().result() == http::status::switching_protocols) why = "it switched protocols";
    if (why.empty() && is_encoded(reply)) why = "it is compressed, though that was not asked for";
    if (!why.empty()) co_return co_await refuse("502 Bad Gateway", "the server's reply cannot be passed on: " + why);
    co_return co_await pass_reply(reply, *credential);
  }

  Task<Outcome> refuse(const char* status, std::string why) {
    const std::string reply = plain_reply(status, fmt::format("sandfleet: {}: {}", host_, why));
    co_await program_.write(reply);
    co_return Outcome::is_over;
  }

  // One address may serve many hosts, and would hand the credential to whichever the request names.
  [[nodiscard]] std::string why_misdirected() const {
    const auto& head = request_.head();
    if (!head.target().starts_with('/') || head.method() == http::verb::connect)
      return "the request must be for a path";
    if (boost::iequals(head.method_string(), "TRACE")) return "TRACE would send the credential back";
    const std::string_view named = head[http::field::host];
    const bool is_own = boost::iequals(named, credential_key(host_, port_)) || boost::iequals(named, host_);
    return is_own && head.count(http::field::host) == 1 ? "" : "the request's Host names another server";
  }

  // Returns why the server cannot be reached, or an empty string.
  Task<std::string> reach_server() {
    // A server that has sent anything since its last reply has closed, or is about to.
    pollfd idle{.fd = outbound_.socket().native_handle(), .events = POLLIN};
    if (server_ && outbound_.socket().is_open() && ::poll(&idle, 1, 0) == 0) co_return std::string();
    if (server_) {
      const std::optional<Outbound::Failure> failure = co_await outbound_.open(host_, port_);
      if (failure) co_return failure->text;
    }
    const std::string failure = co_await server_.emplace(socket_).connect(host_, trusting_the_hosts_authorities());
    co_return failure.empty() ? "" : "its TLS cannot be verified: " + failure;
  }

  [[nodiscard]] std::string request_head(const Credential& credential) const {
    auto headers = end_to_end_headers(request_.head());
    // Masking needs the whole of a reply, as it is. The last three name a host, as some servers see it.
    std::erase_if(headers, [&credential](const auto& header) {
      const auto is_it = [&header](std::string_view name) { return boost::iequals(header.first, name); };
      constexpr std::array kDropped{"Host",      "Accept-Encoding",  "Range", "If-Range",
                                    "Forwarded", "X-Forwarded-Host", "X-Host"};
      return std::ranges::any_of(kDropped, is_it) ||
             std::ranges::any_of(credential.headers, is_it,
                                 [](const auto& own) { return std::string_view(own.first); });
    });
    headers.insert(headers.end(), credential.headers.begin(), credential.headers.end());
    std::string head =
        fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\nAccept-Encoding: identity\r\n",
                    std::string_view(request_.head().method_string()), std::string_view(request_.head().target()),
                    port_ == 443 ? host_ : credential_key(host_, port_));
    append_headers(head, headers);
    if (request_.content_length()) return head + fmt::format("Content-Length: {}\r\n\r\n", *request_.content_length());
    return head + (request_.is_complete() ? "\r\n" : "Transfer-Encoding: chunked\r\n\r\n");
  }

  // Returns false if the program's request is cut short. After a failed write the body is still read, so that the
  // server's refusal reaches the program.
  Task<bool> send_request(const Credential& credential) {
    const std::string head = request_head(credential);
    bool is_open = co_await server_->write(head);
    if (!request_.is_complete() && boost::iequals(request_.head()[http::field::expect], "100-continue"))
      co_await program_.write("HTTP/1.1 100 Continue\r\n\r\n");
    while (!request_.is_complete()) {
      const std::optional<std::string_view> piece = co_await request_.read_body();
      if (!piece) co_return false;
      const std::string framed = frame(*piece, !request_.content_length(), request_.is_complete());
      if (is_open) is_open = co_await server_->write(framed);
    }
    co_return true;
  }

  static std::string frame(std::string_view piece, bool is_chunked, bool is_last) {
    if (!is_chunked) return std::string(piece);
    std::string framed;
    append_chunk(framed, piece);
    return is_last ? framed.append(kLastChunk) : framed;
  }

  Task<Outcome> pass_reply(Reply& reply, const Credential& credential) {
    const bool is_http_1_1 = request_.head().version() >= 11;
    const bool is_chunked = !reply.is_complete() && !reply.content_length() && is_http_1_1;
    const bool goes_on = request_.keeps_alive() && is_http_1_1;
    StreamMask mask(credential.masked);
    std::string head =
        fmt::format("HTTP/1.1 {:03} {}\r\n", reply.head().result_int(), std::string_view(reply.head().reason()));
    auto headers = end_to_end_headers(reply.head());
    std::erase_if(headers, [](const auto& header) { return boost::iequals(header.first, "Accept-Ranges"); });
    append_headers(head, headers);
    head = mask.take(head, /*is_last=*/true);
    if (reply.content_length()) head += fmt::format("Content-Length: {}\r\n", *reply.content_length());
    head.append(is_chunked ? "Transfer-Encoding: chunked\r\n" : "")
        .append(goes_on ? "\r\n" : "Connection: close\r\n\r\n");
    bool is_open = co_await program_.write(head);
    while (is_open && !reply.is_complete()) {
      const std::optional<std::string_view> piece = co_await reply.read_body();
      if (!piece) co_return Outcome::cut_short;
      const std::string framed = frame(mask.take(*piece, reply.is_complete()), is_chunked, reply.is_complete());
      is_open = co_await program_.write(framed);
    }
    if (!reply.keeps_alive() || reply.has_buffered_bytes()) outbound_.close();
    if (!is_open) co_return Outcome::cut_short;
    co_return goes_on ? Outcome::goes_on : Outcome::is_over;
  }

  const EgressContext& context_;
  Outbound& outbound_;
  std::string host_;
  int port_;
  TlsStream program_;
  Request request_{program_};
  PacedStream socket_{outbound_};
  std::optional<TlsStream> server_;
};

}  // namespace

Task<bool> serve_with_credential(ByteStream& program, Outbound& server, const EgressContext& context) {
  CredentialSession session(program, server, context);
  try {
    co_return co_await session.run();
  } catch (const std::runtime_error& error) {
    spdlog::error("cannot add a credential: {}", error.what());
  }
  co_return false;
}

}  // namespace sandfleet
