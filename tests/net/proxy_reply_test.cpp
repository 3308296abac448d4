#include "net/proxy_reply.hpp"

#include <gtest/gtest.h>

namespace sandfleet::test {
namespace {

std::string rewritten(std::string_view reply, std::size_t chunk_bytes) {
  ReplyRewriter rewriter;
  std::string passed;
  for (std::size_t at = 0; at < reply.size(); at += chunk_bytes) passed += rewriter.take(reply.substr(at, chunk_bytes));
  return passed + rewriter.take_rest();
}

TEST(ReplyRewriter, SaysThatTheConnectionClosesHoweverTheReplyIsSplit) {
  const struct {
    const char* behaviour;
    std::string reply;
    std::string expected;
  } cases[] = {
      {"the body is untouched", "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\na\r\n\r\nb",
       "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\na\r\n\r\nb"},
      {"the server's own word is replaced", "HTTP/1.0 404 No\r\nconnection: keep-alive\r\nKeep-Alive: max=5\r\n\r\n",
       "HTTP/1.0 404 No\r\nConnection: close\r\n\r\n"},
      {"an interim reply is passed as it is", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 Done\r\nA: 1\r\nA: 2\r\n\r\n",
       "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 Done\r\nConnection: close\r\nA: 1\r\nA: 2\r\n\r\n"},
      {"what is no HTTP is passed as it is", "SSH-2.0\r\n\r\nmore", "SSH-2.0\r\n\r\nmore"},
      {"a head that is cut short is passed as it is", "HTTP/1.1 200 OK\r\nA", "HTTP/1.1 200 OK\r\nA"},
  };
  for (const auto& [behaviour, reply, expected] : cases) {
    for (std::size_t chunk_bytes = 1; chunk_bytes <= reply.size(); ++chunk_bytes) {
      EXPECT_EQ(rewritten(reply, chunk_bytes), expected) << behaviour << ", in chunks of " << chunk_bytes;
    }
  }
}

TEST(ReplyRewriter, HoldsNothingThatTheClientWaitsFor) {
  for (const std::string& reply :
       {std::string("HTTP/1.1 100 Continue\r\n\r\n"), std::string("HTTP/1.1 200 OK\n\nbody"),
        std::string("HTTP/1.1 101 Go\r\n\r\nframe"), "HTTP/1.1 200 OK\r\nA: " + std::string(70'000, 'a')}) {
    EXPECT_EQ(ReplyRewriter().take(reply), reply);
  }
}

}  // namespace
}  // namespace sandfleet::test
