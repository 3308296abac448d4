#include <fmt/core.h>
#include <zlib.h>

#include "tests/api/http_server_fixture.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kClose = "Connection: close\r\n";
constexpr std::string_view kChunked = "Transfer-Encoding: chunked\r\n";

std::string get(std::string_view target, std::string_view headers = {}) {
  return fmt::format("GET {} HTTP/1.1\r\n{}\r\n", target, headers);
}

std::string post_head(std::string_view target, std::size_t length, std::string_view headers = {}) {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n{}\r\n", target, length, headers);
}

std::string post(std::string_view target, const std::string& body, std::string_view headers = {}) {
  return post_head(target, body.size(), headers) + body;
}

std::string chunked_post_head(std::string_view target) {
  return fmt::format("POST {} HTTP/1.1\r\n{}\r\n", target, kChunked);
}

std::string chunk(std::string_view bytes) { return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes); }

std::string ok(std::string_view body, std::string_view headers = {}) {
  return fmt::format("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n{}\r\n{}", body.size(),
                     headers, body);
}

std::string stream_head() {
  return fmt::format("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n{}Cache-Control: no-cache\r\n\r\n", kChunked);
}

testing::Matcher<std::string> is_refusal(int status, std::string_view code, const std::string& detail = "") {
  return AllOf(StartsWith(fmt::format("HTTP/1.1 {} ", status)), HasSubstr("Content-Type: application/problem+json"),
               HasSubstr(fmt::format(R"("code":"{}")", code)), HasSubstr(detail));
}

std::string gzip(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

// Keep-alive and pipelining.

TEST_F(HttpServerTest, OneConnectionServesRepliesRefusalsFaultsAndStreams) {
  handler_.release();
  TestClient& client = connect();
  client.send(post("/echo?one", "two"));
  EXPECT_EQ(client.read_through("onetwo"), ok("onetwo"));
  client.send(get("/forbidden"));
  EXPECT_THAT(client.read_through("}"), is_refusal(403, "forbidden", "not for you"));
  client.send(get("/throw"));
  EXPECT_THAT(client.read_through("}"), is_refusal(500, "internal_error", "the daemon's log has the cause"));
  client.send(get("/stream"));
  EXPECT_EQ(client.read_through(chunk("")), stream_head() + chunk("first") + chunk("last") + chunk(""));
  client.send(get("/echo?end", kClose));
  EXPECT_EQ(client.read_until_closed(), ok("end", kClose));
}

TEST_F(HttpServerTest, PipelinedRequestsAreAnsweredInOrder) {
  TestClient& client = connect();
  client.send(post("/", "one") + get("/?two") + post("/", "three", kClose));
  EXPECT_EQ(client.read_until_closed(), ok("one") + ok("two") + ok("three", kClose));
}

TEST_F(HttpServerTest, RequestSentDuringAnotherWaitsItsTurn) {
  TestClient& client = begin_request(get("/hold"));
  client.send(post("/", "second", kClose));
  catch_up();
  EXPECT_TRUE(client.is_open_and_silent());
  handler_.release();
  EXPECT_EQ(client.read_until_closed(), ok("released") + ok("second", kClose));
}

TEST_F(HttpServerTest, Http10IsClosedUnlessItAsksToBeKeptAlive) {
  TestClient& client = connect();
  client.send("GET /?one HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /?two HTTP/1.0\r\n\r\n");
  EXPECT_EQ(client.read_until_closed(), ok("one", "Connection: keep-alive\r\n") + ok("two", kClose));
}

TEST_F(HttpServerTest, HeadGetsTheHeadersAlone) {
  handler_.release();
  TestClient& client = connect();
  client.send("HEAD /?abc HTTP/1.1\r\n\r\nHEAD /stream HTTP/1.1\r\n\r\n" + get("/?end", kClose));
  const std::string whole = ok("abc");
  EXPECT_EQ(client.read_until_closed(), whole.substr(0, whole.size() - 3) + stream_head() + ok("end", kClose));
}

TEST_F(HttpServerTest, RequestMayStallAtAnyByteWithoutHoldingUpOthers) {
  const std::string request = post("/", "body", kClose);
  std::vector<TestClient*> stalled;
  for (std::size_t cut = 0; cut < request.size(); ++cut) stalled.emplace_back(&connect())->send(request.substr(0, cut));
  catch_up();
  for (std::size_t cut = 0; cut < request.size(); ++cut) {
    stalled[cut]->send(request.substr(cut));
    EXPECT_EQ(stalled[cut]->read_until_closed(), ok("body", kClose)) << cut;
  }
}

// Bodies, and the limits on requests.

TEST_F(HttpServerTest, ChunkedBodyIsJoined) {
  for (const char* target : {"/echo", "/upload"}) {
    TestClient& client = connect();
    client.send(chunked_post_head(target) + chunk("one, ") + chunk("two") + chunk(""));
    EXPECT_EQ(client.read_through("two"), ok("one, two")) << target;
  }
}

TEST_F(HttpServerTest, BadRequestIsRefusedAndClosedBeforeTheHandlerRuns) {
  const std::string padding(17 * kKiB, 'a');
  const struct {
    const char* behaviour;
    std::string request;
    testing::Matcher<std::string> reply;
  } cases[] = {
      {"not HTTP", "\x01 hello\r\n\r\n", is_refusal(400, "malformed_request", "not valid HTTP")},
      {"a chunk without a size", chunked_post_head("/") + "xyz\r\n", is_refusal(400, "malformed_request")},
      {"large headers", get("/", "X: " + padding + "\r\n"), is_refusal(431, "headers_too_large", "16 KiB")},
      {"an endless chunk header", chunked_post_head("/") + "1;" + padding, is_refusal(431, "headers_too_large")},
      {"a large body, from its length", post_head("/", kMiB + 1), is_refusal(413, "body_too_large", "1 MiB")},
      {"a large chunked body", chunked_post_head("/") + chunk(std::string(kMiB + 1, 'a')),
       is_refusal(413, "body_too_large")},
      {"chunks whose sizes overflow", chunked_post_head("/") + chunk("a") + "ffffffffffffffff\r\n",
       is_refusal(413, "body_too_large")},
      {"a screened request whose client sends on", post("/forbidden", std::string(8 * kMiB, 'a')),
       is_refusal(403, "forbidden")},
  };
  for (const auto& [behaviour, request, reply] : cases) {
    TestClient& client = connect();
    client.send(request);
    EXPECT_THAT(client.read_until_closed(), AllOf(reply, HasSubstr(kClose))) << behaviour;
  }
  EXPECT_EQ(handler_.handled, 0);
}

TEST_F(HttpServerTest, RequestAtTheLimitsIsServed) {
  const std::string body(kMiB, 'a');
  TestClient& client = connect();
  client.send(post("/", body, fmt::format("X: {}\r\n{}", std::string(15 * kKiB, 'a'), kClose)));
  EXPECT_TRUE(client.read_until_closed() == ok(body, kClose));
}

TEST_F(HttpServerTest, UploadMayPassTheBodyLimit) {
  const std::string body(3 * kMiB, 'a');
  TestClient& client = connect();
  client.send(post("/upload", body, kClose));
  EXPECT_TRUE(client.read_until_closed() == ok(body, kClose));
}

TEST_F(HttpServerTest, LargeBodiesShareALimitThatSmallBodiesIgnore) {
  limits_.all_bodies_bytes = kMiB;
  const std::string large(kMiB, 'a');
  TestClient& holder = begin_request(post("/hold", large));
  TestClient& refused = connect();
  refused.send(post_head("/", large.size()));
  EXPECT_THAT(refused.read_until_closed(), AllOf(is_refusal(429, "queue_full"), HasSubstr("Retry-After: 1")));
  EXPECT_EQ(begin_request(post("/", "small")).read_through("small"), ok("small"));

  handler_.release();
  EXPECT_EQ(holder.read_through("released"), ok("released"));
  EXPECT_EQ(begin_request(post("/hold", large)).read_through("released"), ok("released"));
}

TEST_F(HttpServerTest, UploadIsDecodedByItsContentEncoding) {
  const std::string long_text(200 * kKiB, 'a');
  const std::string packed = gzip("text");
  const struct {
    const char* behaviour;
    const char* encoding;
    std::string body;
    testing::Matcher<std::string> reply;
  } cases[] = {
      {"identity", "identity", "text", ok("text", kClose)},
      {"gzip that inflates to several pieces", "GZIP", gzip(long_text), ok(long_text, kClose)},
      {"two gzip members", "gzip", packed + packed, ok("texttext", kClose)},
      {"gzip cut short", "gzip", packed.substr(0, packed.size() - 1),
       is_refusal(400, "malformed_request", "cut short")},
      {"not gzip", "gzip", "plain text", is_refusal(400, "malformed_request", "not valid gzip")},
      {"another encoding", "br", "text", is_refusal(400, "unsupported", "Content-Encoding: only gzip is supported")},
  };
  for (const auto& [behaviour, encoding, body, reply] : cases) {
    TestClient& client = connect();
    client.send(post("/upload", body, fmt::format("Content-Encoding: {}\r\n{}", encoding, kClose)));
    EXPECT_THAT(client.read_until_closed(), reply) << behaviour;
  }
}

TEST_F(HttpServerTest, ExpectGetsOneContinueBeforeTheBody) {
  TestClient& client = connect();
  client.send(post_head("/", 4, "Expect: 100-continue\r\n"));
  EXPECT_EQ(client.read_through("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("bo");
  catch_up();
  client.send("dy");
  EXPECT_EQ(client.read_through("body"), ok("body"));
}

TEST_F(HttpServerTest, ExpectGetsNoContinueBeforeARefusal) {
  TestClient& client = connect();
  client.send(post_head("/", kMiB + 1, "Expect: 100-continue\r\n"));
  EXPECT_THAT(client.read_until_closed(), is_refusal(413, "body_too_large"));
}

// Timeouts.

TEST_F(HttpServerTest, StalledClientIsClosedAtItsDeadline) {
  const struct {
    const char* behaviour;
    std::string sent;
    Duration allowed;
  } cases[] = {{"silent", "", 120s},
               {"in the headers", "GET / HTTP/1.1\r\n", 60s},
               {"in the body", post_head("/", 100) + "{", 60s},
               {"in an upload", post_head("/upload", 100) + "{", 60s}};
  for (const auto& [behaviour, sent, allowed] : cases) {
    TestClient& client = connect();
    client.send(sent);
    advance(allowed - 1s);
    EXPECT_TRUE(client.is_open_and_silent()) << behaviour;
    advance(1s);
    EXPECT_EQ(client.read_until_closed(), "") << behaviour;
  }
}

TEST_F(HttpServerTest, TricklingBytesDoesNotExtendTheDeadline) {
  TestClient& client = connect();
  client.send("GET / HTTP/1.1\r\n");
  advance(59s);
  client.send("X: 1\r\n");
  advance(1s);
  EXPECT_EQ(client.read_until_closed(), "");
}

TEST_F(HttpServerTest, HandlerHasNoDeadline) {
  TestClient& client = begin_request(get("/hold"));
  advance(1h);
  handler_.release();
  EXPECT_EQ(client.read_through("released"), ok("released"));
}

TEST_F(HttpServerTest, ReplyThatIsUnreadForAMinuteIsDropped) {
  TestClient& prompt = begin_request(get("/large", kClose));
  TestClient& late = begin_request(get("/large", kClose));
  advance(59s);
  EXPECT_GT(prompt.read_until_closed().size(), kLargeReplyBytes);
  advance(1s);
  EXPECT_LT(late.read_until_closed().size(), kLargeReplyBytes);
}

TEST_F(HttpServerTest, UnreadRepliesPastTheLimitAreDroppedOldestFirst) {
  limits_.all_bodies_bytes = 16 * kMiB;  // Room for one reply.
  std::vector<TestClient*> clients;
  for (int count = 0; count < 3; ++count) {
    clients.push_back(&begin_request(get("/large", kClose)));
    advance(100ms);
  }
  advance(2s);
  std::vector<bool> is_whole;
  is_whole.reserve(clients.size());
  for (TestClient* client : clients) is_whole.push_back(client->read_until_closed().size() > kLargeReplyBytes);
  EXPECT_THAT(is_whole, testing::ElementsAre(false, false, true));
}

// Streams.

TEST_F(HttpServerTest, StreamSendsPartsAtOnceAndPingsWhileSilent) {
  TestClient& client = begin_request(get("/stream"));
  EXPECT_EQ(client.read_through(chunk("first")), stream_head() + chunk("first"));
  advance(9s);
  EXPECT_TRUE(client.is_open_and_silent());
  advance(11s);
  handler_.release();
  EXPECT_EQ(client.read_through(chunk("")), chunk("ping") + chunk("ping") + chunk("last") + chunk(""));
}

TEST_F(HttpServerTest, Http10StreamHasNoChunksAndEndsByClosing) {
  handler_.release();
  TestClient& client = begin_request("GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_THAT(client.read_until_closed(), EndsWith("Connection: close\r\n\r\nfirstlast"));
}

TEST_F(HttpServerTest, SlowReaderHoldsBackAStreamAndLosesNothing) {
  TestClient& client = begin_request(get("/flood", kClose));
  advance(599s);
  EXPECT_LT(handler_.flooded_bytes, kLargeReplyBytes);
  const std::string reply = client.read_until_closed();
  EXPECT_EQ(std::count(reply.begin() + reply.find("\r\n\r\n"), reply.end(), 'x'), kLargeReplyBytes);
  EXPECT_TRUE(reply.ends_with(chunk("")));
}

TEST_F(HttpServerTest, StreamThatIsUnreadForTenMinutesIsCancelled) {
  begin_request(get("/flood"));
  // Each part that the kernel still takes gives the stream a new deadline, so wait for ten minutes without any.
  std::size_t before = 0;
  do {
    before = handler_.flooded_bytes;
    advance(600s);
  } while (handler_.flooded_bytes > before);
  EXPECT_EQ(handler_.cancelled, 1);
}

// Clients that leave.

TEST_F(HttpServerTest, ClientThatHangsUpCancelsItsRequest) {
  const struct {
    const char* behaviour;
    std::string request;
    std::string stray_bytes;
    void (TestClient::*leave)();
  } cases[] = {{"closes", get("/hold"), "", &TestClient::close},
               {"closes a stream", get("/stream"), "", &TestClient::close},
               {"closes its sending half", get("/hold"), "", &TestClient::stop_sending},
               {"closes after stray bytes", get("/hold"), "\r\n", &TestClient::close},
               {"closes during an upload", post_head("/upload", 100), "{", &TestClient::close}};
  for (const auto& [behaviour, request, stray_bytes, leave] : cases) {
    handler_.cancelled = 0;
    TestClient& client = begin_request(request);
    client.send(stray_bytes);
    catch_up();
    EXPECT_EQ(handler_.cancelled, 0) << behaviour;
    (client.*leave)();
    EXPECT_NO_THROW(run_until(loop_, [this] { return handler_.cancelled == 1; })) << behaviour;
  }
}

// The limit on connections.

TEST_F(HttpServerTest, ClientIsTurnedAwayWhenAllConnectionsAreAtWork) {
  limits_.connections = 2;
  TestClient& first = begin_request(get("/hold"));
  begin_request(get("/hold"));
  clock_.advance(10s);
  EXPECT_THAT(connect().read_until_closed(), is_refusal(429, "limit_reached", "server.max_connections"));
  handler_.release();
  EXPECT_EQ(first.read_through("released"), ok("released"));
}

TEST_F(HttpServerTest, LongestIdleConnectionMakesRoomAfterASecond) {
  limits_.connections = 2;
  TestClient& older = connect();
  TestClient& newer = connect();
  EXPECT_THAT(connect().read_until_closed(), is_refusal(429, "limit_reached"));
  clock_.advance(1s);
  catch_up();
  EXPECT_EQ(older.read_until_closed(), "");
  EXPECT_TRUE(newer.is_open_and_silent());
}

TEST_F(HttpServerTest, FloodFromOneAddressMakesRoomAtOnceForAnother) {
  limits_.connections = 4;
  TestClient& first = connect("127.0.0.2");
  for (int count = 1; count < 4; ++count) connect("127.0.0.2");
  EXPECT_THAT(connect("127.0.0.2").read_until_closed(), is_refusal(429, "limit_reached"));
  catch_up();
  EXPECT_EQ(first.read_until_closed(), "");
}

TEST_F(HttpServerTest, OneTenantCannotTakeEveryConnection) {
  limits_.connections = 16;
  for (int count = 0; count < 14; ++count) begin_request(get("/hold", "X-Tenant: busy\r\n"));
  TestClient& refused = connect();
  refused.send(get("/", "X-Tenant: busy\r\n"));
  EXPECT_THAT(refused.read_through("}"), is_refusal(429, "limit_reached", "its share of the connections"));
  EXPECT_EQ(begin_request(get("/?served", "X-Tenant: other\r\n")).read_through("served"), ok("served"));
}

// Draining and closing.

TEST_F(HttpServerTest, DrainingServerClosesEachConnectionAfterItsNextReply) {
  TestClient& client = begin_request(get("/?before"));
  EXPECT_EQ(client.read_through("before"), ok("before"));
  server_->stop_keeping_connections();
  client.send(get("/?after"));
  EXPECT_EQ(client.read_until_closed(), ok("after", kClose));
}

TEST_F(HttpServerTest, CancelledRequestCanStillReply) {
  TestClient& client = begin_request(get("/hold"));
  server_->cancel_requests();
  EXPECT_EQ(client.read_through("cancelled"), ok("cancelled"));
}

TEST_F(HttpServerTest, DrainPassesOnIdleConnectionsWithNoByteLost) {
  TestClient& fresh = connect();
  TestClient& used = connect();
  used.send(get("/?first"));
  used.read_through("first");
  catch_up();
  fresh.send(get("/?early", kClose));  // The loop does not run, so the server has yet to read this.
  begin_drain();
  used.send(get("/?late", kClose));
  TestClient& newcomer = connect();
  newcomer.send(get("/?new", kClose));
  ASSERT_TRUE(has_drained());
  EXPECT_TRUE(used.is_open_and_silent());
  EXPECT_TRUE(newcomer.is_open_and_silent());
  start_next_server();
  EXPECT_THAT(fresh.read_until_closed(), EndsWith("early"));
  EXPECT_THAT(used.read_until_closed(), EndsWith("late"));
  EXPECT_THAT(newcomer.read_until_closed(), EndsWith("new"));
}

TEST_F(HttpServerTest, DrainWaitsForARequestAndThenPassesOnItsConnection) {
  TestClient& busy = begin_request(get("/hold", "X-Tenant: a\r\n"));
  begin_drain();
  EXPECT_FALSE(has_drained());
  handler_.release();
  EXPECT_THAT(busy.read_through("released"), StartsWith("HTTP/1.1 200 OK"));
  EXPECT_TRUE(has_drained());
  start_next_server();
  busy.send(get("/?again", kClose));
  EXPECT_THAT(busy.read_until_closed(), EndsWith("again"));
}

TEST_F(HttpServerTest, DrainAnswersARequestThatHasBegunToArrive) {
  TestClient& slow = connect();
  slow.send(post_head("/", 4, "X-Tenant: a\r\n") + "ha");
  catch_up();
  begin_drain();
  EXPECT_FALSE(has_drained());
  EXPECT_TRUE(passed_on_.empty());
  slow.send("lf");
  EXPECT_THAT(slow.read_through("half"), StartsWith("HTTP/1.1 200 OK"));
  EXPECT_TRUE(has_drained());
}

TEST_F(HttpServerTest, DrainDoesNotWaitForAnEndlessRequest) {
  begin_request(get("/endless", "X-Tenant: a\r\n"));
  begin_drain();
  EXPECT_TRUE(has_drained());
  EXPECT_TRUE(passed_on_.empty());
  EXPECT_EQ(handler_.cancelled, 0);
}

TEST_F(HttpServerTest, CloseDropsIdleConnectionsAndLetsRequestsFinish) {
  TestClient& idle = connect();
  TestClient& busy = begin_request(get("/hold"));
  begin_close();
  EXPECT_EQ(idle.read_until_closed(), "");
  EXPECT_THROW(connect(), std::system_error);
  clock_.advance(4s);
  EXPECT_FALSE(closing_->is_done());
  handler_.release();
  EXPECT_EQ(busy.read_until_closed(), ok("released"));
  run_until(loop_, [this] { return closing_->is_done(); });
}

TEST_F(HttpServerTest, CloseGivesUpOnRequestsAfterFiveSeconds) {
  TestClient& busy = begin_request(get("/hold"));
  begin_close();
  clock_.advance(5s);
  EXPECT_TRUE(closing_->is_done());
  EXPECT_EQ(handler_.cancelled, 1);
  EXPECT_EQ(busy.read_until_closed(), "");
}

}  // namespace
}  // namespace sandfleet::test
