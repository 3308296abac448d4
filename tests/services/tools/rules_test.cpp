#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>
#include <boost/url/parse.hpp>
#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "core/outcome.hpp"
#include "services/tools/masking.hpp"
#include "services/tools/templating.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

RC_GTEST_PROP(FillUrl, LetsNoArgumentChangeTheHostOrTheStructure, ()) {
  const std::vector<std::string_view> parts{"/",  "..",  ".",    "?", "#", "&",   "=",      "@",
                                            "\\", "%2f", "\r\n", "é", "a", "{q}", "${KEY}", ":"};
  const std::string id = draw_text(parts, 3);
  const std::string query = draw_text(parts, 6);
  std::string filled;
  try {
    filled = fill_url("https://api.example/a/{id}/b?q={q}&k=${KEY}", {{"id", id}, {"q", query}},
                      [](const std::string&) { return "secret"; });
  } catch (const Refused&) {
    RC_SUCCEED("refused");
  }
  const boost::urls::url_view url = boost::urls::parse_uri(filled).value();
  RC_ASSERT(url.host() == "api.example");
  RC_ASSERT(!url.has_fragment() && id != ".." && id != ".");
  RC_ASSERT(std::vector<std::string>(url.segments().begin(), url.segments().end()) ==
            (std::vector<std::string>{"a", id, "b"}));
  RC_ASSERT(url.params().size() == 2U);
  RC_ASSERT((*url.params().begin()).value == query);
}

RC_GTEST_PROP(Secrets, AreMaskedInBase64WhateverSurroundsThem, ()) {
  const std::string secret = "key-0123456789" + draw_text({"a", "/", "\"", "é"}, 5);
  Secrets secrets;
  secrets.add(secret);
  const std::string text = draw_bytes() + secret + draw_bytes();
  RC_ASSERT(secrets.masked(text).find(secret) == std::string::npos);
  RC_ASSERT(secrets.masked(to_base64(text)).find("[secret]") != std::string::npos);
}

RC_GTEST_PROP(Secrets, AreMaskedHoweverJsonEscapesThem, ()) {
  const std::string secret = "key-0123" + draw_text({"a", "+", "/", "\"", "\\", "n", "<"}, 8);
  Secrets secrets;
  secrets.add(secret);
  std::string spelled;
  for (const char c : secret) {
    const std::string usual = nlohmann::json(std::string(1, c)).dump();
    const std::array ways{usual.substr(1, usual.size() - 2), fmt::format("\\u{:04x}", c), fmt::format("\\u{:04X}", c)};
    spelled += ways.at(draw(0, 2));
  }
  RC_ASSERT(secrets.masked(R"("\u003c\n )" + spelled + R"( \\")") == R"("\u003c\n [secret] \\")");
}

RC_GTEST_PROP(Secrets, AreMaskedInJsonThatStaysValid, ()) {
  Secrets secrets;
  secrets.add("token+12345");
  secrets.add("9abcdef012");
  const std::string text =
      draw_text({R"(\t)", "t", R"(oken\u002B12345)", "oken+12345", R"(\u00e9)", R"(\n)", R"(\\)", "abcdef012"}, 8);
  RC_ASSERT(nlohmann::json::accept(secrets.masked('"' + text + '"')));
}

TEST(Secrets, ThatEndWithABackslashLeaveWhatFollows) {
  Secrets secrets;
  secrets.add(R"(key-0123\)");
  EXPECT_EQ(secrets.masked(R"(["key-0123\\","key-0123\\ \\"])"), R"(["[secret]","[secret] \\"])");
  EXPECT_EQ(secrets.masked(R"("\"key-0123\\\\\"")"), R"("\"[secret]\"")");
}

TEST(Secrets, AreMaskedWhereverACutDividesTheirEscapes) {
  Secrets secrets;
  secrets.add("key+0123456789+z");
  const std::string_view text = R"(key\u002B0123456789\u002Bz)";
  for (std::size_t lost = 1; lost < 12; ++lost) {
    EXPECT_EQ(secrets.masked(text.substr(0, text.size() - lost), Secrets::Cut::at_end), "[secret]") << lost;
    EXPECT_EQ(secrets.masked(text.substr(lost), Secrets::Cut::at_start), "[secret]") << lost;
  }
  EXPECT_EQ(secrets.masked("all ok\n\n", Secrets::Cut::at_end), "all ok\n\n");
}

TEST(Secrets, OfSeveralLinesAreMaskedHoweverTheLinesEnd) {
  Secrets secrets;
  secrets.add("line-one\nline-two");
  EXPECT_EQ(secrets.masked(R"(line-one\u000aline-two)"), R"([secret]\u000a[secret])");
  EXPECT_EQ(secrets.masked("line-one\r\nline-two"), "[secret]\r\n[secret]");
}

TEST(Secrets, OfSeveralLinesAreMaskedWhateverAPrinterPutsBetweenTheLines) {
  Secrets secrets;
  secrets.add("line-one\nline-two\n");
  EXPECT_EQ(secrets.masked("     1\tline-one\n     2\tline-two\n"), "     1\t[secret]\n     2\t[secret]\n");
  EXPECT_EQ(secrets.masked("{ k: 'line-one\\n' +\n  'line-two\\n' }").find("line"), std::string::npos);
}

TEST(Secrets, AreMaskedInDumpsOfWordsAndInDumpsInsideJson) {
  Secrets secrets;
  secrets.add("key-0123456789abcd");
  EXPECT_EQ(secrets.masked("0000000 656b 2d79 3130 3332 3534 3736 3938 6261\n0000010 6463\n0000012\n"),
            "[secret]\n[secret]\n0000012\n");
  EXPECT_EQ(secrets.masked(R"({"o": "00000000: 6b65 792d 3031 3233 3435 3637 3839 6162  key-0123456789ab\n)"
                           R"(00000010: 6364 22                                  cd\"\n"})"),
            R"({"o": "[secret]\n[secret]\n"})");
}

TEST(Secrets, BeyondAsciiAreMaskedInEitherCaseOfEscape) {
  Secrets secrets;
  secrets.add("clé+secrète");
  EXPECT_EQ(secrets.masked(R"(cl\u00e9+secr\u00e8te cl\u00E9\u002Bsecr\u00E8te)"), "[secret] [secret]");
}

TEST(Secrets, AreMaskedInWrappedBase64WhichKeepsItsLines) {
  Secrets secrets;
  secrets.add("key-0123456789a");
  const std::string encoded = to_base64("key-0123456789a");
  for (const char* line_break : {"\n", "\r\n", "\\n"}) {
    EXPECT_EQ(secrets.masked(encoded.substr(0, 7) + line_break + encoded.substr(7)),
              fmt::format("[secret]{}[secret]", line_break));
  }
}

TEST(Secrets, AreMaskedHoweverAUrlSpellsThem) {
  Secrets secrets;
  secrets.add("Ab/cd+ef");
  for (const char* form : {"Ab%2Fcd%2Bef", "Ab%2fcd%2bef", "Ab/cd%2Bef", "ab/cd+ef"}) {
    EXPECT_EQ(secrets.masked(form), "[secret]") << form;
  }
}

std::string hex(std::string_view bytes) {
  std::string digits;
  for (const char byte : bytes) digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return digits;
}

std::string wrapped(std::string_view text, std::size_t width, std::string_view line_break) {
  std::string lines;
  for (std::size_t at = 0; at < text.size(); at += width) lines.append(text.substr(at, width)).append(line_break);
  return lines;
}

RC_GTEST_PROP(Secrets, AreMaskedUnderAnyStackOfRespellings, ()) {
  const std::string secret = "Zq9" + draw_text({"z", "Q", "\n", "\"", "/", " ", "+", "%7a", "\\q"}, 12) + "zqZq99z";
  Secrets secrets;
  secrets.add(secret);
  const std::array encodings{secret, hex(secret), to_base64(secret), hex(boost::to_upper_copy(secret))};
  const std::string& form = encodings.at(draw(0, 3));
  std::string text = form;
  for (int step = draw(0, 4); step > 0; --step) {
    const std::array respelled{boost::to_upper_copy(text), nlohmann::json(text).dump(), percent_encoded(text),
                               wrapped(text, draw(1, 20), draw(0, 1) == 0 ? "\n" : "\r\n\t  ")};
    text = respelled.at(draw(0, 3));
  }
  std::string left = boost::to_lower_copy(secrets.masked(text));
  RC_ASSERT(left.find("[secret]") != std::string::npos);
  RC_ASSERT(left.find_first_of("zq") == std::string::npos || encodings[2] == form);
  boost::erase_all(left, "[secret]");
  RC_ASSERT(left.find("71") == std::string::npos && left.find("5a") == std::string::npos);
}

TEST(Secrets, LeaveTheRestAsItIs) {
  Secrets secrets;
  secrets.add("Key-012345é");
  EXPECT_EQ(secrets.masked("a 4b 65 79 2d 30 31\n  32 33 34 35 C3 A9 b"), "a [secret]\n  [secret] b");
  EXPECT_EQ(secrets.masked(R"(KEY-012345É b'Key-012345\xc3\xa9')"), "[secret] b'[secret]'");
  const std::string_view innocent = "Key-01234 %41 \\u00e9\\\n\t4b6579 \xff";
  EXPECT_EQ(secrets.masked(innocent), innocent);
}

// A search that compared the whole secret at each position, or undid every layer of escapes, would take hours here.
TEST(Secrets, AreFoundInLinearTime) {
  Secrets secrets;
  secrets.add(std::string(20'000, 'a'));
  EXPECT_EQ(secrets.masked(std::string(1'000'000, 'a')), "[secret]");
  const std::string layers = "%" + wrapped(std::string(100'000, '2'), 1, "5");
  EXPECT_EQ(secrets.masked(layers), layers);
}

TEST(Secrets, ThatOverlapAreBothMasked) {
  Secrets secrets;
  secrets.add("abcdef");
  secrets.add("defghi");
  EXPECT_EQ(secrets.masked("<abcdefghi>"), "<[secret]>");
}

}  // namespace
}  // namespace sandfleet::test
