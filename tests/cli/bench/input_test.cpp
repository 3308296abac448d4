// What `sandfleet bench` reads from outside: files of programs, URLs and replies.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "cli/bench/programs.hpp"
#include "cli/bench/sample.hpp"
#include "cli/bench/target.hpp"

namespace sandfleet::bench {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;

auto complains(const char* text) { return testing::ThrowsMessage<std::runtime_error>(HasSubstr(text)); }

std::vector<Program> read(const char* text, const std::optional<std::string>& template_name = {}) {
  std::istringstream lines(text);
  return read_programs(lines, "p.jsonl", template_name);
}

TEST(ReadPrograms, FillsInWhatALineLeavesOut) {
  const char* text = R"({"id": "a", "language": "shell", "code": "x", "stdout": "y"}

{"code": "z"})";
  EXPECT_THAT(read(text), testing::ElementsAre(FieldsAre("a", "shell", "x", "y"),
                                               FieldsAre("p.jsonl:3", "python", "z", std::nullopt)));
  EXPECT_EQ(read(text, "mine").front().template_name, "mine");
}

TEST(ReadPrograms, NamesTheLineAndTheFault) {
  EXPECT_THAT([] { read("\n"); }, complains("p.jsonl: holds no programs"));
  EXPECT_THAT([] { read("{\"code\": \"\"}\n{oops"); }, complains("p.jsonl:2: expected one JSON object"));
  EXPECT_THAT([] { read("{}"); }, complains("p.jsonl:1: \"code\" is missing"));
  EXPECT_THAT([] { read(R"({"code": 1})"); }, complains("p.jsonl:1: \"code\" must be a string"));
}

TEST(ParseTarget, SplitsAUrl) {
  EXPECT_THAT(parse_target("http://127.0.0.1:7411/", "k"), FieldsAre("127.0.0.1", "7411", "127.0.0.1:7411", "", "k"));
  EXPECT_THAT(parse_target("http://[::1]:1/a/", "k"), FieldsAre("::1", "1", "[::1]:1", "/a", "k"));
  EXPECT_THAT(parse_target("http://[::1]", "k"), FieldsAre("::1", "80", "[::1]", "", "k"));
}

TEST(ParseTarget, RefusesWhatItCannotSpeakTo) {
  for (const char* url : {"", "host:1", "https://host", "http://", "http://:1", "http://host:x", "http://host:65536"}) {
    EXPECT_THAT([&] { return parse_target(url, "k"); }, complains("http://HOST:PORT")) << url;
  }
}

TEST(ClassifyReply, TellsRunsFromRefusals) {
  using Kind = Outcome::Kind;
  const struct {
    const char* behaviour;
    unsigned status;
    const char* body;
    Outcome expected;
  } cases[] = {
      {"a warm run", 200, R"({"status": "ok", "stdout": "1\n", "warm": true})", {Kind::ran, "ok", true}},
      {"output is checked", 200, R"({"status": "ok", "stdout": "2\n"})", {Kind::ran, "wrong_output", false}},
      {"a failure keeps its status", 200, R"({"status": "timeout"})", {Kind::ran, "timeout", false}},
      {"overload is counted", 429, R"({"code": "queue_full"})", {Kind::refused, "queue_full", false}},
      {"so is a proxy's error page", 502, "<html>", {Kind::refused, "http_502", false}},
  };
  for (const auto& [behaviour, status, body, expected] : cases) {
    EXPECT_THAT(classify_reply(status, body, trivial_program("python")),
                FieldsAre(expected.kind, expected.name, expected.warm))
        << behaviour;
  }
}

TEST(ClassifyReply, StopsALoadThatCanNeverWork) {
  const Program program = trivial_program("python");
  EXPECT_THAT([&] { return classify_reply(401, R"({"detail": "wrong key"})", program); }, complains("wrong key"));
  EXPECT_THAT([&] { return classify_reply(503, R"({"code": "template_unavailable"})", program); },
              complains("template_unavailable"));
  EXPECT_THAT([&] { return classify_reply(200, "hello", program); }, complains("not a run's result"));
}

}  // namespace
}  // namespace sandfleet::bench
