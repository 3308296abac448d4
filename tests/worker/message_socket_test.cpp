#include "worker/protocol/message_socket.hpp"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <span>

#include "os/descriptor_passing.hpp"
#include "os/files.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using testing::ElementsAre;

std::string wire_of(const std::string& cbor, bool has_descriptor = false) {
  std::string head;
  for (int shift = 0; shift < 32; shift += 8) head += static_cast<char>(cbor.size() >> shift);
  return head + static_cast<char>(has_descriptor) + cbor;
}

std::string cbor_with(const std::string& text) {
  std::string bytes;
  nlohmann::json::to_cbor({{"text", text}}, bytes);
  return bytes;
}

// One MessageSocket that is read without pause. The test has the other end, as plain bytes or as a second one.
class MessageSockets : public testing::Test {
 protected:
  MessageSockets() { spawn(loop_.get_executor(), collect()); }

  void settle() {
    loop_.restart();
    loop_.poll();
  }

  void send_bytes(std::string_view bytes, const UniqueFd& descriptor = {}) {
    const int number = descriptor.get();
    send_with_descriptors(ends_.theirs.get(), std::as_bytes(std::span(bytes)), std::span(&number, descriptor ? 1 : 0),
                          0);
  }

  std::shared_ptr<MessageSocket> make_peer() {
    return std::make_shared<MessageSocket>(loop_.get_executor(), std::move(ends_.theirs));
  }

  asio::io_context loop_;
  SocketPair ends_ = make_socket_pair(SOCK_STREAM);
  std::shared_ptr<MessageSocket> socket_ = std::make_shared<MessageSocket>(loop_.get_executor(), std::move(ends_.ours));
  std::vector<std::string> received_;  // Each message's text, and then what its descriptor's file holds.
  bool has_ended_ = false;

 private:
  Task<> collect() {
    while (const std::optional<Message> message = co_await socket_->receive()) {
      std::string& text = received_.emplace_back(message->fields.value("text", ""));
      if (message->descriptor) text += " with " + read_all(message->descriptor.get(), "the passed file");
    }
    has_ended_ = true;
  }
};

RC_GTEST_FIXTURE_PROP(MessageSockets, GiveEachMessageItsDescriptorHoweverTheBytesAreSplit, ()) {
  std::vector<std::string> sent;
  for (int left = draw(1, 6); left > 0; --left) {
    std::string& text = sent.emplace_back(draw_bytes());
    const bool has_descriptor = draw(0, 1) == 1;
    const std::string wire = wire_of(cbor_with(text), has_descriptor);
    // The kernel drops a descriptor if the receiver has no room for it.
    UniqueFd descriptor = has_descriptor && draw(0, 3) > 0 ? memory_file(std::to_string(left)) : UniqueFd();
    if (descriptor) text += " with " + std::to_string(left);
    for (std::string_view rest = wire; !rest.empty();) {
      send_bytes(draw_chunk(rest, 60), std::exchange(descriptor, {}));
      // A read ends after bytes that came with a descriptor, also if that is dropped.
      if (draw(0, 1) == 1 || (has_descriptor && !text.ends_with(" with " + std::to_string(left)))) settle();
    }
  }
  settle();
  RC_ASSERT(received_ == sent);
  RC_ASSERT(!has_ended_);
}

TEST_F(MessageSockets, QueueWhatAFullSocketCannotTakeAndKeepItsOrder) {
  std::shared_ptr<MessageSocket> peer = make_peer();
  std::vector<std::string> sent;
  for (char letter = 'a'; letter < 'g'; ++letter) {
    const std::string text(letter % 2 == 0 ? 1 : 300'000, letter);
    Message message{.descriptor = memory_file(std::string(1, letter))};
    message.fields["text"] = text;
    peer->send(std::move(message));
    sent.push_back(text + " with " + letter);
  }
  peer.reset();  // The pending write keeps it.
  while (!has_ended_) loop_.run_one();
  EXPECT_TRUE(received_ == sent);
}

TEST_F(MessageSockets, GiveWhatThePeerSentBeforeItWentAndDropWhatIsSentAfter) {
  send_bytes(wire_of(cbor_with("last words")) + wire_of(cbor_with("cut short")).substr(0, 9));
  ends_.theirs.reset();
  socket_->send({});
  settle();
  EXPECT_THAT(received_, ElementsAre("last words"));
  EXPECT_TRUE(has_ended_);
}

TEST_F(MessageSockets, EndAPendingReadAndWriteWhenClosed) {
  Message message;
  message.fields["text"] = std::string(1'000'000, 'x');
  socket_->send(std::move(message));
  settle();
  socket_->close();
  settle();
  EXPECT_TRUE(has_ended_);
  EXPECT_EQ(socket_.use_count(), 1);
}

RC_GTEST_FIXTURE_PROP(MessageSockets, CloseAtWhatIsNoMessage, ()) {
  const std::string garbage =
      *rc::gen::element<std::string>("GET / HTTP/1.1\r\n\r\n", wire_of(""), wire_of("\x01"), wire_of("\xff"),
                                     wire_of(cbor_with("cut").substr(0, 7)), wire_of(cbor_with("one") + "\x01"));
  send_bytes(garbage + wire_of(cbor_with("too late")));
  settle();
  RC_ASSERT(received_.empty() && has_ended_);
  RC_ASSERT(read_all(ends_.theirs.get(), "the socket").empty());
}

RC_GTEST_FIXTURE_PROP(MessageSockets, EndAfterAnyBytes, ()) {
  send_bytes(draw(0, 1) == 1 ? wire_of(draw_bytes()) : draw_bytes());
  ends_.theirs.reset();
  settle();
  RC_ASSERT(has_ended_);
}

}  // namespace
}  // namespace sandfleet::test
