#include "net/egress_proxy.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>

#include "os/environment.hpp"

namespace sandfleet::test {
namespace {

using testing::HasSubstr;

constexpr const char* kOwnAddress = "93.184.216.1";

// Sends one request, and then has no more to say.
struct OneRequest final : ProxyClient {
  explicit OneRequest(const std::string& target) : request("CONNECT " + target + " HTTP/1.1\r\n\r\n") {}

  Task<std::string> read() override { co_return std::exchange(request, {}); }
  Task<bool> write(std::string_view bytes) override {
    reply += bytes;
    co_return true;
  }
  void end_output() override {}
  void hang_up() override {}
  Task<std::unique_ptr<ProxyClient>> connect_inside(std::string /*address*/, int /*port*/) override {
    co_return nullptr;
  }

  std::string request;
  std::string reply;
};

// A network of the process's own, where the only interface is loopback and nothing listens.
bool enter_closed_network() {
  if (::unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {::inet_addr(kOwnAddress)}};
  ifreq request{.ifr_ifrn = {"lo"}};
  std::memcpy(&request.ifr_addr, &address, sizeof address);
  const int socket = ::socket(AF_INET, SOCK_DGRAM, 0);
  ifreq up{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  const bool is_set = ::ioctl(socket, SIOCSIFADDR, &request) == 0 && ::ioctl(socket, SIOCSIFFLAGS, &up) == 0;
  ::close(socket);
  return is_set;
}

class EgressProxy : public testing::Test {
 protected:
  void SetUp() override {
    static const bool is_closed_in = enter_closed_network();
    if (is_closed_in) return;
    ASSERT_NE(environment_variable("CI"), "true") << "needs user and network namespaces";
    GTEST_SKIP() << "needs user and network namespaces";
  }

  void serve(OneRequest& client, const EgressContext& context) {
    spawn(loop_.get_executor(), serve_proxy_client(client, context));
  }

  void settle() {
    loop_.restart();
    const auto keeps_running = asio::make_work_guard(loop_);
    loop_.run_for(std::chrono::milliseconds(50));
  }

  std::string reply_to(OneRequest& client) {
    for (int tries = 0; tries < 600 && client.reply.empty(); ++tries) settle();
    return client.reply;
  }

  asio::io_context loop_;
};

TEST_F(EgressProxy, DeniesAPublicAddressOfTheHostsOwnUnlessItIsNamed) {
  const auto reply_for = [&](const std::string& address, const std::string& entry) {
    const EgressContext context{.rules = EgressRules({entry})};
    OneRequest client(address + ":80");
    serve(client, context);
    return reply_to(client);
  };
  EXPECT_THAT(reply_for(kOwnAddress, "public"), HasSubstr("sandfleet denied"));
  EXPECT_THAT(reply_for(kOwnAddress, kOwnAddress), HasSubstr("cannot connect"));
  EXPECT_THAT(reply_for("93.184.216.2", "public"), HasSubstr("cannot connect"));
}

TEST_F(EgressProxy, HoldsAThirdLookupUntilOneHasEnded) {
  const EgressContext context{.rules = EgressRules({"localhost:80"})};
  OneRequest client("localhost:80");
  context.lookups->under_way = 2;
  serve(client, context);
  settle();
  EXPECT_EQ(client.reply, "");

  --context.lookups->under_way;
  context.lookups->ended.notify();
  EXPECT_THAT(reply_to(client), HasSubstr("502"));
  EXPECT_EQ(context.lookups->under_way, 1);
}

}  // namespace
}  // namespace sandfleet::test
