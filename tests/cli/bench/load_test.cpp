#include "cli/bench/load.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <list>
#include <thread>

#include "cli/bench/summary.hpp"

namespace sandfleet::bench {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using asio::ip::tcp;
using boost::system::error_code;
using testing::ElementsAre;
using testing::Pair;

// An HTTP server that answers every run after a delay. With `hang_up` it stops listening at the first run instead.
class StubDaemon {
 public:
  explicit StubDaemon(Nanos delay, bool hang_up = false) : delay_(delay), hang_up_(hang_up) {
    accept();
    thread_ = std::jthread([this] { io_.run(); });
  }
  ~StubDaemon() { io_.stop(); }

  [[nodiscard]] Target target() const { return parse_target("http://127.0.0.1:" + std::to_string(port_), "key"); }

 private:
  struct Client {
    tcp::socket socket;
    asio::steady_timer timer;
    std::string request;
  };

  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) return;
      serve(clients_.emplace_back(Client{std::move(socket), asio::steady_timer(io_), ""}));
      accept();
    });
  }

  void serve(Client& client) {
    client.request.clear();
    asio::async_read_until(client.socket, asio::dynamic_buffer(client.request), '}',
                           [this, &client](error_code error, std::size_t) {
                             if (!error) answer(client);
                           });
  }

  void answer(Client& client) {
    if (hang_up_) {
      acceptor_.close();
      client.socket.close();
      return;
    }
    client.timer.expires_after(delay_);
    client.timer.async_wait([this, &client](error_code error) {
      const std::string body = R"({"status": "ok", "stdout": "1\n", "warm": true})";
      const std::string head = "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n";
      asio::write(client.socket, asio::buffer(head + body), error);
      serve(client);
    });
  }

  Nanos delay_;
  bool hang_up_;
  asio::io_context io_;
  tcp::acceptor acceptor_{io_, {asio::ip::address_v4::loopback(), 0}};
  unsigned port_ = acceptor_.local_endpoint().port();
  std::list<Client> clients_;
  std::jthread thread_;
};

Load load_of(Pacing pacing, Extent extent) {
  return {.pacing = pacing, .extent = extent, .programs = {trivial_program("python")}};
}

TEST(RunLoad, EveryPacingSendsExactlyItsRuns) {
  const StubDaemon daemon(0ms);
  for (const Pacing& pacing : std::vector<Pacing>{OpenLoop{2000}, OpenLoop{2000, true}, ClosedLoop{3}, Burst{20}}) {
    const Summary summary = summarise(run_load(load_of(pacing, {.runs = 20}), daemon.target()));
    EXPECT_THAT(summary.statuses, ElementsAre(Pair("ok", 20))) << pacing.index();
  }
}

TEST(RunLoad, AnOpenLoopChargesTheWaitBehindASlowDaemon) {
  const StubDaemon daemon(20ms);
  Load load = load_of(OpenLoop{.per_second = 1e9}, {.runs = 10});
  load.max_connections = 1;
  // Timing each run from its write would give 20 ms for all.
  EXPECT_GE(summarise(run_load(load, daemon.target())).latency.max, 100ms);
}

TEST(RunLoad, AnOpenLoopDoesNotWaitForReplies) {
  const StubDaemon daemon(1h);
  Load load = load_of(OpenLoop{.per_second = 1000}, {.duration = 50ms});
  load.reply_timeout = 50ms;
  EXPECT_THAT(summarise(run_load(load, daemon.target())).unanswered, ElementsAre(Pair("no_reply", 50)));
}

TEST(RunLoad, EndsEarlyWhenTheDaemonGoesAway) {
  const StubDaemon daemon(0ms, /*hang_up=*/true);
  const Summary summary = summarise(run_load(load_of(ClosedLoop{1}, {.duration = 1h}), daemon.target()));
  EXPECT_THAT(summary.unanswered, ElementsAre(Pair("connection_lost", 1), Pair("unreachable", 1)));
}

}  // namespace
}  // namespace sandfleet::bench
