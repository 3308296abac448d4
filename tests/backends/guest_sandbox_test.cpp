#include "backends/channel/guest_sandbox.hpp"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <csignal>

#include "guest/frame.hpp"
#include "os/files.hpp"
#include "tests/support/guest_under_test.hpp"
#include "tests/support/pending.hpp"

namespace sandfleet::test {
namespace {

const Template kSpec;

using testing::HasSubstr;

struct DriverState {
  UniqueFd guest_end;
  bool is_out_of_memory = false;
  bool is_killed = false;
  bool is_removed = false;
};

// `kill` shuts down the channel, which also makes a real supervisor exit.
class FakeDriver final : public SandboxDriver {
 public:
  explicit FakeDriver(DriverState& state) : state_(state) {}

  Task<std::int64_t> finish_start() override { co_return kMiB; }
  Task<int> out_of_memory_kills(bool /*is_suspected*/) override { co_return int{state_.is_out_of_memory}; }
  Task<> set_frozen(bool /*is_frozen*/) override { co_return; }
  void kill() override {
    state_.is_killed = true;
    ::shutdown(state_.guest_end.get(), SHUT_RDWR);
  }
  Task<> await_end() override { co_return; }
  Task<> remove() override {
    state_.is_removed = true;
    co_return;
  }

 private:
  DriverState& state_;
};

std::string frame(FrameType type, std::uint32_t stream, std::string_view payload = {}) {
  std::string wire;
  append_frame(wire, {type, stream, payload});
  return wire;
}

std::string number(std::uint32_t value) { return PayloadWriter().number(value).bytes(); }

std::string failure(GuestFailure kind, std::string_view cause) {
  return PayloadWriter().number(static_cast<std::uint32_t>(kind)).text(cause).bytes();
}

// The daemon's side of a sandbox. The test plays the guest at the other end of the socket.
class Connection {
 public:
  explicit Connection(const Template& spec = kSpec) {
    std::signal(SIGPIPE, SIG_IGN);
    SocketPair sockets = make_socket_pair(SOCK_STREAM);
    driver.guest_end = std::move(sockets.theirs);
    connecting_.emplace(
        loop_.get_executor(),
        connect_guest(std::move(sockets.ours), std::make_unique<FakeDriver>(driver), spec, stop.get_token()));
    settle();
  }

  ~Connection() {
    if (connected()) await(completion_of(sandbox().destroy()));
    EXPECT_TRUE(driver.is_removed);
    settle();
  }

  OrStartFailure<std::unique_ptr<Sandbox>>& connected() { return wait_for(*connecting_); }
  Sandbox& sandbox() { return *connected().value(); }

  template <typename T>
  Pending<T> begin(Task<T> task) {
    Pending pending(loop_.get_executor(), std::move(task));
    settle();
    return pending;
  }

  template <typename T>
  T await(Task<T> task) {
    return std::move(wait_for(begin(std::move(task))));
  }

  // Sends in pieces that fit the socket's buffer. Once the sandbox is killed, the rest is dropped.
  void guest_sends(std::string_view bytes) {
    settle();
    for (std::size_t at = 0; at < bytes.size(); at += kDataChunkBytes) {
      const std::string_view piece = bytes.substr(at, kDataChunkBytes);
      if (::send(driver.guest_end.get(), piece.data(), piece.size(), 0) < 0) return;
      settle();
    }
  }

  // Returns the joined payloads of the frames of one type that have arrived since the last call.
  std::string guest_receives(FrameType type) {
    FrameDecoder decoder;
    std::string chunk(kDataChunkBytes, '\0');
    for (;;) {
      settle();
      const ssize_t size = ::recv(driver.guest_end.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
      if (size <= 0) break;
      decoder.feed(std::string_view(chunk).substr(0, size));
    }
    std::string payloads;
    while (const auto next = decoder.next()) {
      if (next->type == type) payloads += next->payload;
    }
    return payloads;
  }

  // Reports the guest as ready, and starts a process, which gets stream 1.
  std::unique_ptr<Process> start_process() {
    guest_sends(frame(FrameType::ready, 0));
    return sandbox().start({.argv = {"program"}});
  }

  // Collects the process's output, and describes the event that ends it.
  std::string end_of(Process& process) {
    for (;;) {
      const ProcessEvent event = await(process.next_event());
      if (const auto* exited = std::get_if<Exited>(&event)) return "exited " + std::to_string(exited->code);
      if (const auto* rejected = std::get_if<FilesRejected>(&event)) return "rejected " + rejected->cause;
      if (const auto* lost = std::get_if<SandboxLost>(&event)) return lost->may_have_started ? "lost" : "never ran";
      output += std::get<Output>(event).bytes;
    }
  }

  DriverState driver;
  std::stop_source stop;
  std::string output;

 private:
  void settle() {
    loop_.restart();
    loop_.poll();
  }

  template <typename T>
  T& wait_for(const Pending<T>& pending) {
    loop_.restart();
    while (!pending.is_done() && loop_.run_one() > 0) {
    }
    return pending.get();
  }

  asio::io_context loop_;
  std::optional<Pending<OrStartFailure<std::unique_ptr<Sandbox>>>> connecting_;
};

TEST(ConnectGuest, FailsWithTheCauseAndLeavesNothing) {
  const struct {
    const char* behaviour;
    std::string greeting;
    const char* cause;
  } cases[] = {
      {"the guest explains", frame(FrameType::failed, 0, failure(GuestFailure::standby_died, "no numpy")), "no numpy"},
      {"its explanation is cut short", frame(FrameType::failed, 0, "x"), "truncated"},
      {"it speaks something else", "Segmentation fault\n", "before it was ready"},
      {"it greets with data", frame(FrameType::data, 0, "x"), "before it was ready"},
  };
  for (const auto& [behaviour, greeting, cause] : cases) {
    Connection connection;
    connection.guest_sends(greeting);
    ASSERT_FALSE(connection.connected()) << behaviour;
    EXPECT_THAT(connection.connected().error().cause, HasSubstr(cause)) << behaviour;
    EXPECT_TRUE(connection.driver.is_removed) << behaviour;
  }
}

TEST(ConnectGuest, GivesUpOnASilentGuestWhenStopped) {
  Connection connection;
  connection.stop.request_stop();
  EXPECT_FALSE(connection.connected());
}

TEST(ConnectGuest, SaysWhenTheGuestRanOutOfMemory) {
  Connection connection;
  connection.driver.is_out_of_memory = true;
  connection.driver.guest_end.reset();
  ASSERT_FALSE(connection.connected());
  EXPECT_THAT(connection.connected().error().cause, HasSubstr("memory_mib"));
}

TEST(GuestSandbox, TellsWhetherTheCodeMayHaveRun) {
  const std::string started = frame(FrameType::started, 1);
  const struct {
    const char* behaviour;
    std::string last_words;
    const char* end;
  } cases[] = {
      {"silence", "", "never ran"},
      {"it had started", started, "lost"},
      {"an exit outlives the channel", started + frame(FrameType::exited, 1, number(3)), "exited 3"},
      {"an exit without its code", started + frame(FrameType::exited, 1), "lost"},
      {"half a frame", started + frame(FrameType::exited, 1, number(0)).substr(0, 12), "lost"},
      {"an exit on a stream that was never opened", started + frame(FrameType::exited, 7, number(0)), "lost"},
      {"the runner was dead", started + frame(FrameType::failed, 1, failure(GuestFailure::standby_died, "")),
       "never ran"},
      {"a file did not fit", frame(FrameType::failed, 1, failure(GuestFailure::file, "a.bin")), "rejected a.bin"},
  };
  for (const auto& [behaviour, last_words, end] : cases) {
    Connection connection;
    const auto process = connection.start_process();
    connection.guest_sends(last_words);
    ::shutdown(connection.driver.guest_end.get(), SHUT_RDWR);
    EXPECT_EQ(connection.end_of(*process), end) << behaviour;
  }
}

TEST(GuestSandbox, KillsAGuestThatBreaksTheProtocol) {
  const struct {
    const char* behaviour;
    std::string offence;
  } cases[] = {
      {"not a frame", std::string(10, 'x')},
      {"data beyond its credit",
       frame(FrameType::data, 1, std::string(kWindowBytes, 'x')) + frame(FrameType::error_data, 1, "x")},
      {"empty data, which would cost no credit", frame(FrameType::data, 1)},
      {"starting twice", frame(FrameType::started, 1)},
      {"credit that was never used", frame(FrameType::credit, 1, number(1))},
      {"credit without an amount", frame(FrameType::credit, 1)},
      {"one of the daemon's frames", frame(FrameType::get_file, 1)},
  };
  for (const auto& [behaviour, offence] : cases) {
    int losses = 0;
    Connection connection;
    const auto process = connection.start_process();
    connection.sandbox().on_lost([&losses] { ++losses; });
    connection.guest_sends(frame(FrameType::started, 1) + offence + frame(FrameType::exited, 1, number(0)));
    EXPECT_TRUE(connection.driver.is_killed) << behaviour;
    EXPECT_EQ(connection.end_of(*process), "lost") << behaviour;
    EXPECT_LE(connection.output.size(), kWindowBytes) << behaviour;
    EXPECT_EQ(losses, 1) << behaviour;
  }
}

TEST(GuestSandbox, KillsAGuestThatSendsMoreOfAFileThanWasAskedFor) {
  Connection connection;
  connection.guest_sends(frame(FrameType::ready, 0));
  const auto fitting = connection.begin(connection.sandbox().read_file("a", 4));
  const auto excessive = connection.begin(connection.sandbox().read_file("b", 4));
  connection.guest_sends(frame(FrameType::data, 1, "12") + frame(FrameType::data, 2, "abcd") +
                         frame(FrameType::data, 1, "34") + frame(FrameType::end, 1));
  EXPECT_EQ(fitting.get().value(), "1234");
  EXPECT_FALSE(connection.driver.is_killed);

  connection.guest_sends(frame(FrameType::data, 2, "e"));
  EXPECT_FALSE(excessive.get());
  EXPECT_TRUE(connection.driver.is_killed);
}

TEST(GuestSandbox, HoldsInputBackForCreditButNotASignal) {
  Connection connection;
  const auto process = connection.start_process();
  process->write_input(std::string(kWindowBytes, 'x') + "rest");
  EXPECT_EQ(connection.guest_receives(FrameType::data).size(), kWindowBytes);
  process->signal(SIGINT);
  EXPECT_EQ(connection.guest_receives(FrameType::signal), number(SIGINT));
  connection.guest_sends(frame(FrameType::credit, 1, number(4)));
  EXPECT_EQ(connection.guest_receives(FrameType::data), "rest");
}

TEST(GuestSandbox, GivesCreditOnlyForOutputThatWasCollected) {
  Connection connection;
  const auto process = connection.start_process();
  connection.guest_sends(frame(FrameType::data, 1, std::string(kWindowBytes, 'x')));
  EXPECT_EQ(connection.guest_receives(FrameType::credit), "");
  connection.await(process->next_event());
  EXPECT_EQ(connection.guest_receives(FrameType::credit), number(kWindowBytes));
}

// The streams that the daemon opens in advance are 1 for the proxy, 2 for a connection and 3 for a lookup.
class GuestWithNetwork : public testing::Test {
 protected:
  static Template with_network() {
    Template spec;
    spec.network = {"localhost:8080"};
    return spec;
  }

  void offer_direct_network() { connection_.guest_sends(frame(FrameType::ready, 0, number(0) + number(1))); }

  const Template spec_ = with_network();
  Connection connection_{spec_};
};

TEST_F(GuestWithNetwork, IsToldTheHostsPorts) {
  offer_direct_network();
  EXPECT_EQ(connection_.guest_receives(FrameType::intercept), number(1) + number(8080));
}

TEST_F(GuestWithNetwork, GetsNoNewFrameIfItIsAnOlderOne) {
  connection_.guest_sends(frame(FrameType::ready, 0));
  EXPECT_EQ(connection_.guest_receives(FrameType::intercept), "");
}

TEST_F(GuestWithNetwork, IsRefusedWhatItGarbles) {
  offer_direct_network();
  connection_.guest_sends(frame(FrameType::started, 3, "x"));
  connection_.guest_sends(
      frame(FrameType::started, 2, PayloadWriter().text("localhost").number(65'536 + 8080).bytes()));
  EXPECT_EQ(connection_.guest_receives(FrameType::verdict), number(static_cast<std::uint32_t>(Verdict::no)));
  EXPECT_FALSE(connection_.driver.is_killed);
}

TEST_F(GuestWithNetwork, IsKilledForRepeatingAHalfCloseWhichCostsNoCredit) {
  offer_direct_network();
  connection_.guest_sends(frame(FrameType::half_close, 2) + frame(FrameType::half_close, 2));
  EXPECT_TRUE(connection_.driver.is_killed);
}

class RealGuest : public testing::Test {
 protected:
  void SetUp() override { guest_.give_channel(connection_->driver.guest_end); }

  std::unique_ptr<Process> start(std::vector<std::string> argv) {
    return connection_->sandbox().start({.argv = std::move(argv)});
  }

  GuestUnderTest guest_{SANDFLEET_GUEST_PATH};
  std::unique_ptr<Connection> connection_ = std::make_unique<Connection>();
};

TEST_F(RealGuest, SignalsOneProcessAndLeavesTheOther) {
  const auto signalled = start({"cat"});
  const auto spared = start({"cat"});
  signalled->signal(SIGTERM);
  EXPECT_EQ(connection_->end_of(*signalled), "exited 143");
  spared->close_input();
  EXPECT_EQ(connection_->end_of(*spared), "exited 0");
}

TEST_F(RealGuest, CarriesManyWindowsOfDataEachWay) {
  std::string input;
  while (input.size() < 5 * kWindowBytes) input += std::to_string(input.size());
  const auto process = start({"cat"});
  process->write_input(input);
  process->close_input();
  EXPECT_EQ(connection_->end_of(*process), "exited 0");
  EXPECT_TRUE(connection_->output == input);
}

TEST_F(RealGuest, ReportsAMissingProgramAsAShellDoes) {
  EXPECT_EQ(connection_->end_of(*start({"/no/such/program"})), "exited 127");
  EXPECT_THAT(connection_->output, HasSubstr("/no/such/program"));
}

}  // namespace
}  // namespace sandfleet::test
