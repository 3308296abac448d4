#include "api/v1/run_request.hpp"

#include <gmock/gmock.h>

#include <sstream>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string body_with(const std::string& fields) { return R"({"template": "python", "code": "", )" + fields + "}"; }

std::string repeated(const std::string& text, int times) {
  std::string whole;
  for (int i = 0; i < times; ++i) whole += text;
  return whole;
}

// The refusal's code and detail.
std::string verdict(const std::string& body) {
  const auto call = parse_run_call(body);
  return call ? "accepted" : std::string(name_of(call.error().code)) + " " + call.error().detail;
}

TEST(ParseRunCall, ReadsEveryField) {
  const std::string body = R"({
    "template": "shell", "code": "ls", "stdin_base64": "/wA=", "stdin": null, "env": {"A": "1"}, "timeout_s": 1.5,
    "files": [{"path": "./a//b", "content": "text"}, {"path": "c", "content_base64": "aGk=", "executable": true}],
    "output_files": ["out/x"], "output_encoding": "base64", "stream": true, "labels": {"job": "7"}})";
  const auto [request, stream] = parse_run_call(body).value();
  EXPECT_TRUE(stream);
  EXPECT_EQ(request.template_name, "shell");
  EXPECT_EQ(request.code, "ls");
  EXPECT_EQ(request.input, std::string("\xff\0", 2));
  EXPECT_EQ(request.env.at("A"), "1");
  EXPECT_EQ(request.timeout, 1500ms);
  EXPECT_THAT(request.files,
              ElementsAre(testing::FieldsAre("a/b", "text", false), testing::FieldsAre("c", "hi", true)));
  EXPECT_THAT(request.output_files, ElementsAre("out/x"));
  EXPECT_FALSE(request.is_output_text);
  EXPECT_EQ(request.payer.labels.at("job"), "7");
  EXPECT_EQ(request.size_bytes, std::ssize(body));
}

TEST(ParseRunCall, NamesTheFieldThatIsWrong) {
  const struct {
    std::string body;
    std::string field;
  } cases[] = {
      {"[]", "the body"},
      {R"({"code": ""})", "template"},
      {R"({"template": "python", "code": null})", "code"},
      {body_with(R"("timeout": 1)"), "timeout"},
      {body_with(R"("timeout_s": 0)"), "timeout_s"},
      {body_with(R"("timeout_s": "1")"), "timeout_s"},
      {body_with(R"("stream": 1)"), "stream"},
      {body_with(R"("stdin": "", "stdin_base64": "")"), "stdin_base64"},
      {body_with(R"("env": {"A=B": ""})"), "env.A=B"},
      {body_with(R"("env": {"A": "\u0000"})"), "env.A"},
      {body_with(R"("env": {"LD_PRELOAD": ""})"), "env.LD_PRELOAD"},
      {body_with(R"("env": {"A": ")" + std::string(128 * kKiB, 'x') + "\"}"), "env"},
      {body_with(R"("labels": {"a": 1})"), "labels.a"},
      {body_with(R"("files": [{"path": "a"}])"), "files[0]"},
      {body_with(R"("files": [{"content": ""}])"), "files[0].path"},
      {body_with(R"("files": [{"path": "a", "content_base64": "!"}])"), "files[0].content_base64"},
      {body_with(R"("files": [{"path": "a", "content": ""}, {"path": "b/../a", "content": ""}])"), "files[1].path"},
      {body_with(R"("output_files": ["a", "../a"])"), "output_files[1]"},
      {body_with(R"("output_files": [)" + repeated(R"("a",)", 100) + R"("a"])"), "output_files"},
  };
  for (const auto& [body, field] : cases) EXPECT_THAT(verdict(body), StartsWith("invalid_field " + field + ": "));
}

TEST(ParseRunCall, DoesNotLetAHugeTimeoutWrapAround) {
  EXPECT_GT(parse_run_call(body_with(R"("timeout_s": 1e300)")).value().request.timeout, 24h * 365);
}

// Where a path leads from the working folder, worked out step by step. Nothing unless that is a file inside.
std::optional<std::string> walk(const std::string& path) {
  if (path.starts_with('/') || path.find('\\') != std::string::npos) return std::nullopt;
  std::string place;
  bool is_file = false;
  std::istringstream steps(path + "/");
  for (std::string step; std::getline(steps, step, '/');) {
    is_file = !step.empty() && step != "." && step != "..";
    if (is_file) place += "/" + step;
    if (step != "..") continue;
    if (place.empty()) return std::nullopt;
    place.erase(place.rfind('/'));
  }
  return is_file ? std::optional(place.substr(1)) : std::nullopt;
}

RC_GTEST_PROP(ParseRunCall, AcceptsJustThePathsOfFilesInsideTheWorkingFolder, ()) {
  const std::string path = draw_text({"a/", "b/", "../", "./", "/", "."}, 6) + draw_text({"c", "c", ".", "\\u0000"}, 2);
  const auto input = parse_run_call(body_with(R"("files": [{"content": "", "path": ")" + path + "\"}]"));
  const auto output = parse_run_call(body_with(R"("output_files": [")" + path + "\"]"));
  const std::string expected = walk(path).value_or("refused");
  RC_ASSERT((input ? input->request.files.at(0).path : "refused") == expected);
  RC_ASSERT((output ? output->request.output_files.at(0) : "refused") == expected);
}

TEST(ParseJson, BoundsTheShapeOfABody) {
  const std::string well_formed = "invalid_field the body: must be an object";
  const struct {
    const char* behaviour;
    std::string body;
    std::string expected;
  } cases[] = {
      {"the deepest", repeated("[", 16) + repeated("]", 16), well_formed},
      {"too deep", repeated("[", 17) + repeated("]", 17), "malformed_json the body is nested deeper than 16"},
      {"objects count too", repeated(R"({"a":)", 1000), "nested deeper"},
      {"siblings are no deeper", "[" + repeated("[],", 100) + "[]]", well_formed},
      {"the longest", "[" + repeated("0,", 19'999) + "0]", well_formed},
      {"too long", "[" + repeated("0,", 20'000) + "0]", "malformed_json the body has more than 20000 values"},
      {"text is not structure", R"("\")" + repeated("[,", 30'000) + "\"", well_formed},
      {"an escaped backslash does not hide the end of a text", R"(["\\",)" + repeated("[", 16), "nested deeper"},
      {"empty", "", "malformed_json the body is not JSON"},
      {"not UTF-8", "\"\xff\"", "malformed_json the body is not JSON"},
      {"a number beyond a double", "1e999", "malformed_json the body is not JSON"},
  };
  for (const auto& [behaviour, body, expected] : cases) EXPECT_THAT(verdict(body), HasSubstr(expected)) << behaviour;
}

TEST(ParseJson, DoesNotEchoALargeBody) {
  const std::string large(100'000, '7');
  for (const std::string& body : {"\"" + large, large, body_with("\"" + large + "\": 1")}) {
    EXPECT_NE(verdict(body), "accepted");
    EXPECT_LT(verdict(body).size(), 400U);
  }
}

}  // namespace
}  // namespace sandfleet::test
