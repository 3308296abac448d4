#include "net/blocking_call.hpp"

#include <gmock/gmock.h>
#include <netinet/in.h>

#include <future>

#include "core/at_exit.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet::test {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

constexpr std::string_view kWholeReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
constexpr std::string_view kUnfinishedReply = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nok";

// Listens on loopback, and sends `reply` to one client. It keeps the connection open until that client closes it.
class OneReplyServer {
 public:
  explicit OneReplyServer(std::string_view reply) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(listener_.get(), generic, size) != 0 || ::listen(listener_.get(), 1) != 0 ||
        ::getsockname(listener_.get(), generic, &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "listening");
    }
    port_ = ntohs(address.sin_port);
    request_ = std::async(std::launch::async, [this, reply] { return serve(reply); });
  }
  ~OneReplyServer() { ::shutdown(listener_.get(), SHUT_RDWR); }  // Ends the wait for a client that never came.

  [[nodiscard]] std::string url(const std::string& host = "127.0.0.1") const {
    return "http://" + host + ":" + std::to_string(port_) + "/path";
  }

  // All that the client sent. Waits for the client to close the connection.
  [[nodiscard]] std::string request() { return request_.get(); }

 private:
  [[nodiscard]] std::string serve(std::string_view reply) const {
    const UniqueFd client(::accept(listener_.get(), nullptr, nullptr));
    std::string request;
    for (char byte = 0; ::read(client.get(), &byte, 1) == 1;) {
      request += byte;
      if (request.ends_with("\r\n\r\n")) ::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
    }
    return request;
  }

  UniqueFd listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  int port_ = 0;
  std::future<std::string> request_;
};

TEST(BlockingCall, SendsABodyWithAnyMethod) {
  OneReplyServer server(kWholeReply);
  EXPECT_EQ(blocking_call({.method = "DELETE", .url = server.url(), .body = "{}"}).body, "ok");
  EXPECT_THAT(server.request(),
              AllOf(StartsWith("DELETE /path "), HasSubstr("Content-Type: application/json"), EndsWith("\r\n\r\n{}")));
}

TEST(BlockingCall, UsesTheEnvironmentsProxyExceptForThisMachine) {
  // NOLINTBEGIN(concurrency-mt-unsafe): the server's thread does not read the environment.
  const AtExit forget_proxy([] { ::unsetenv("http_proxy"); });
  for (const std::string host : {"127.0.0.1", "127.0.0.2"}) {
    OneReplyServer server(kWholeReply);
    ::setenv("http_proxy", server.url().c_str(), 1);
    EXPECT_EQ(blocking_call({.url = server.url(host)}).status, 200);
    // A request through a proxy names the whole URL.
    EXPECT_THAT(server.request(), StartsWith(host == "127.0.0.1" ? "GET /path " : "GET " + server.url(host)));
  }
  // NOLINTEND(concurrency-mt-unsafe)
}

TEST(BlockingCall, EndsWithTheExceptionOfItsListener) {
  const OneReplyServer server(kUnfinishedReply);
  const AsyncCall call{.url = server.url(),
                       .on_body = [](std::string_view bytes) { throw std::logic_error(std::string(bytes)); }};
  EXPECT_THAT([&] { return blocking_call(call); }, ThrowsMessage<std::logic_error>("ok"));
}

TEST(BlockingCall, CanBeAbortedWhileTheServerIsSilent) {
  const OneReplyServer server(kUnfinishedReply);
  bool has_heard = false;
  const AsyncCall call{.url = server.url(), .on_body = [&has_heard](std::string_view) { has_heard = true; }};
  EXPECT_THAT([&] { return blocking_call(call, [&has_heard] { return has_heard; }); },
              ThrowsMessage<TransportError>(StartsWith(server.url() + ": Operation was aborted")));
}

TEST(BlockingCall, NamesTheUrlWhenItsDeadlinePasses) {
  const OneReplyServer server(kUnfinishedReply);
  const AsyncCall call{.url = server.url(), .deadline = std::chrono::milliseconds(20)};
  EXPECT_THAT([&] { return blocking_call(call); },
              ThrowsMessage<TransportError>(server.url() + ": Timeout was reached"));
}

}  // namespace
}  // namespace sandfleet::test
