// The real supervisor from one channel to the next. The tests play each daemon, frame by frame.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <csignal>
#include <functional>
#include <map>
#include <optional>

#include "guest/frame.hpp"
#include "tests/support/guest_under_test.hpp"
#include "tests/support/temp_folder.hpp"

namespace sandfleet::test {
namespace {

using testing::ElementsAre;

// What the guest has sent on one stream.
struct Received {
  std::optional<std::string> started;
  std::string output;
  std::string errors;
  std::size_t credit = 0;
  std::optional<std::uint32_t> last;  // The number in `ready` or `exited`, or 0 for an `end`.
};

struct Adopted {
  std::uint32_t stream = 0;
  std::uint32_t pid = 0;
  std::uint64_t dropped_bytes = 0;
  bool is_input_closed = false;
  std::string note;
};

// One daemon's channel. Destroying it is that daemon's death.
class PlayedDaemon {
 public:
  explicit PlayedDaemon(const GuestUnderTest& guest) {
    SocketPair ends = make_socket_pair(SOCK_STREAM);
    socket_ = std::move(ends.ours);
    guest.give_channel(ends.theirs);
  }

  std::uint32_t open_stream() { return ++last_stream_; }
  void send_bytes(std::string_view bytes) const { write_all(socket_.get(), bytes, "the channel"); }
  void send(FrameType type, std::uint32_t stream, std::string_view payload = {}) const {
    std::string wire;
    append_frame(wire, {type, stream, payload});
    send_bytes(wire);
  }

  // The time limit only keeps a broken guest from hanging the test.
  const Received& await(std::uint32_t stream, const std::function<bool(const Received&)>& is_done) {
    while (!is_done(streams_[stream])) {
      pollfd readable{socket_.get(), POLLIN, 0};
      std::string chunk(kDataChunkBytes, '\0');
      const ssize_t size = ::poll(&readable, 1, 60'000) == 1 ? ::read(readable.fd, chunk.data(), chunk.size()) : 0;
      if (size <= 0) throw std::runtime_error("the test waited in vain");
      decoder_.feed(std::string_view(chunk).substr(0, size));
      while (const std::optional<Frame> frame = decoder_.next()) take(*frame);
    }
    return streams_[stream];
  }

  const Received& await_last(std::uint32_t stream) {
    return await(stream, [](const Received& so_far) { return so_far.last.has_value(); });
  }

  // Waits until the guest can send little or nothing more.
  void await_full_socket() const {
    for (int bytes = 0; std::cmp_less(bytes, 2 * kDataChunkBytes); ::usleep(1000))
      checked(::ioctl(socket_.get(), FIONREAD, &bytes), "FIONREAD");
  }

  void keep(std::uint32_t longest_wait_s = 0) {
    await_last(0);
    send(FrameType::keep, open_stream(), PayloadWriter().number(longest_wait_s).text("secret").text("").bytes());
    await_last(last_stream_);
  }

  // Returns the stream, once the script has started.
  std::uint32_t start(const std::string& script, const std::string& folder, const std::string& note) {
    const std::uint32_t stream = open_stream();
    if (!note.empty()) send(FrameType::note, stream, PayloadWriter().number(1).text(note).bytes());
    send(FrameType::command, stream,
         PayloadWriter().number(0).list({"sh", "-c", script}).list({}).text(folder).number(0).number(0).bytes());
    await(stream, [](const Received& so_far) { return so_far.started.has_value(); });
    return stream;
  }

  std::vector<Adopted> adopt_all() {
    std::vector<Adopted> all;
    for (std::uint32_t left = await_last(0).last.value_or(0); left > 0; --left) {
      send(FrameType::adopt, open_stream());
      const Received& answer =
          await(last_stream_, [](const Received& so_far) { return so_far.started || so_far.last; });
      if (!answer.started) continue;
      PayloadReader state(*answer.started);
      all.push_back({last_stream_, state.number(), state.wide_number(), state.number() != 0, state.text()});
    }
    return all;
  }

 private:
  void take(const Frame& frame) {
    Received& stream = streams_[frame.stream];
    if (frame.type == FrameType::started) {
      stream.started = frame.payload;
    } else if (frame.type == FrameType::credit) {
      stream.credit += PayloadReader(frame.payload).number();
    } else if (frame.type == FrameType::data || frame.type == FrameType::error_data) {
      (frame.type == FrameType::data ? stream.output : stream.errors) += frame.payload;
      const auto size = static_cast<std::uint32_t>(frame.payload.size());
      send(FrameType::credit, frame.stream, PayloadWriter().number(size).bytes());
    } else if (frame.type == FrameType::failed) {
      throw std::runtime_error("the guest reports a failure: " + std::string(frame.payload));
    } else {
      stream.last = frame.payload.empty() ? 0 : PayloadReader(frame.payload).number();
    }
  }

  UniqueFd socket_;
  FrameDecoder decoder_;
  std::map<std::uint32_t, Received> streams_;
  std::uint32_t last_stream_ = 0;
};

// A script waits for the test with `read _ <gate`, and the test waits for a script's `echo >done`.
class KeptGuest : public testing::Test {
 protected:
  KeptGuest() {
    std::signal(SIGPIPE, SIG_IGN);
    for (const char* name : {"gate", "done"}) checked(::mkfifo(folder_.file(name).c_str(), 0600), name);
  }

  std::uint32_t start(const std::string& script, const std::string& note = "a note") {
    return daemon_->start(script, folder_.path(), note);
  }

  void open_gate() const { write_all(open_file(folder_.file("gate"), O_WRONLY).get(), "\n", "the gate"); }
  void await_done() const { std::ignore = read_file(folder_.file("done")); }

  std::vector<Adopted> restart() { return daemon_.emplace(guest_).adopt_all(); }

  static std::vector<std::string> notes_of(const std::vector<Adopted>& all) {
    std::vector<std::string> notes;
    notes.reserve(all.size());
    for (const Adopted& each : all) notes.push_back(each.note);
    return notes;
  }

  TempFolder folder_;
  GuestUnderTest guest_{SANDFLEET_GUEST_PATH};
  std::optional<PlayedDaemon> daemon_{guest_};
};

TEST_F(KeptGuest, EndsWithItsChannelUnlessItWasKept) {
  daemon_->await_last(0);
  daemon_.reset();
  guest_.await_end();
}

TEST_F(KeptGuest, EndsWhenNoDaemonComesInTheTimeThatItWasGiven) {
  daemon_->keep(/*longest_wait_s=*/1);
  daemon_.reset();
  guest_.await_end();
}

TEST_F(KeptGuest, GivesEachDaemonTheSameProcessWithItsLatestNoteAndAllItsOutput) {
  daemon_->keep();
  std::uint32_t stream = start("echo $$ >&2; exec cat");
  std::string input;
  for (const std::string round : {"1", "2", "3"}) {
    daemon_->send(FrameType::note, stream, PayloadWriter().number(0).text(round).bytes());
    daemon_->send(FrameType::data, stream, round);
    input += round;
    const std::string pid = daemon_->await(stream, [&](const Received& got) { return got.output == input; }).errors;
    const std::vector<Adopted> adopted = restart();
    ASSERT_THAT(notes_of(adopted), ElementsAre(round));
    EXPECT_EQ(std::to_string(adopted[0].pid) + "\n", pid);
    EXPECT_FALSE(adopted[0].is_input_closed);
    stream = adopted[0].stream;
  }
  daemon_->send(FrameType::end, stream);
  EXPECT_EQ(daemon_->await_last(stream).output, "123");
  EXPECT_TRUE(restart().at(0).is_input_closed);
}

TEST_F(KeptGuest, ForgetsAFrameThatWasHalfWritten) {
  daemon_->keep();
  std::uint32_t stream = start("exec cat");
  for (std::size_t size = 1; size < 15; ++size) {
    std::string wire;
    append_frame(wire, {FrameType::data, stream, "never"});
    daemon_->send_bytes(wire.substr(0, size));
    stream = restart().at(0).stream;
  }
  daemon_->send(FrameType::data, stream, "whole");
  daemon_->send(FrameType::end, stream);
  EXPECT_EQ(daemon_->await_last(stream).output, "whole");
}

TEST_F(KeptGuest, LetsAProgramWriteWithoutADaemonAndKeepsTheEndOfItsOutput) {
  std::string whole;
  for (int number = 1; number <= 100'000; ++number) whole += std::to_string(number) + "\n";
  daemon_->keep();
  start("read _ <gate; seq 100000; echo >done; exit 3");
  daemon_.reset();
  open_gate();
  await_done();
  const Adopted adopted = restart().at(0);
  const Received& received = daemon_->await_last(adopted.stream);
  EXPECT_EQ(received.last, 3);
  EXPECT_GT(adopted.dropped_bytes, 0);
  EXPECT_GE(received.output.size(), 64 * 1024);
  EXPECT_TRUE(received.output == whole.substr(adopted.dropped_bytes));
}

TEST_F(KeptGuest, OffersWhatRunsWithANoteAndTheLast16Exits) {
  daemon_->keep();
  start("exec cat", "running");
  start("exec cat", /*note=*/"");
  std::vector<std::string> expected{"running"};
  for (int code = 0; code < 20; ++code) {
    daemon_->await_last(start("exit " + std::to_string(code), std::to_string(code)));
    if (code >= 4) expected.push_back(std::to_string(code));
  }
  for (int round = 0; round < 2; ++round) {
    const std::vector<Adopted> adopted = restart();
    ASSERT_EQ(notes_of(adopted), expected);
    for (const Adopted& each : std::span(adopted).subspan(1))
      EXPECT_EQ(daemon_->await_last(each.stream).last, std::stoul(each.note));
  }
}

TEST_F(KeptGuest, KeepsInputThatWasUnreadAndGivesNoCreditForItToTheNextDaemon) {
  daemon_->keep();
  const auto send_window = [this](std::uint32_t stream, char letter) {
    daemon_->send(FrameType::data, stream, std::string(kWindowBytes, letter));
  };
  send_window(start("read _ <gate; exec cat"), 'a');
  daemon_->await_last(start("true", /*note=*/""));  // The guest has then read all of the input.
  const std::uint32_t stream = restart().at(0).stream;
  send_window(stream, 'b');
  daemon_->send(FrameType::end, stream);
  open_gate();
  const Received& received = daemon_->await_last(stream);
  EXPECT_TRUE(received.output == std::string(kWindowBytes, 'a') + std::string(kWindowBytes, 'b'));
  EXPECT_GT(received.credit, 0);
  EXPECT_LE(received.credit, kWindowBytes);
}

TEST_F(KeptGuest, ReadsWhatADaemonSentLastThoughItCannotAnswer) {
  daemon_->keep();
  const std::uint32_t stream = start("exec cat");
  // This flood fills the socket, so the guest is in a write when the daemon goes.
  const std::uint32_t flood = start("read _ <gate; exec yes", /*note=*/"");
  daemon_->send(FrameType::credit, flood, PayloadWriter().number(64 * kWindowBytes).bytes());
  open_gate();
  daemon_->await_full_socket();
  daemon_->send(FrameType::data, stream, "last words");
  const std::uint32_t adopted = restart().at(0).stream;
  daemon_->send(FrameType::end, adopted);
  EXPECT_EQ(daemon_->await_last(adopted).output, "last words");
}

TEST_F(KeptGuest, KeepsReadingThePipesOfABackgroundServer) {
  daemon_->keep();
  daemon_->await_last(
      start("(for round in 1 2; do read _ <gate; seq 50000 && seq 50000 >&2 && echo ok >>log; "
            "echo >done; done) &"));
  for (int later = 0; later < 16; ++later) daemon_->await_last(start("true"));  // The first is no longer offered.
  daemon_.reset();
  open_gate();
  await_done();
  EXPECT_EQ(restart().size(), 16);
  open_gate();
  await_done();
  EXPECT_EQ(read_file(folder_.file("log")), "ok\nok\n");
}

}  // namespace
}  // namespace sandfleet::test
