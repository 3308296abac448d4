#include <boost/url/parse.hpp>
#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "core/outcome.hpp"
#include "tests/support/property.hpp"
#include "tools/masking.hpp"
#include "tools/templating.hpp"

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

TEST(Secrets, AreMaskedHoweverAUrlSpellsThem) {
  Secrets secrets;
  secrets.add("Ab/cd+ef");
  for (const char* form : {"Ab%2Fcd%2Bef", "Ab%2fcd%2bef", "Ab/cd%2Bef", "ab/cd+ef"}) {
    EXPECT_EQ(secrets.masked(form), "[secret]") << form;
  }
}

TEST(Secrets, ThatOverlapAreBothMasked) {
  Secrets secrets;
  secrets.add("abcdef");
  secrets.add("defghi");
  EXPECT_EQ(secrets.masked("<abcdefghi>"), "<[secret]>");
}

}  // namespace
}  // namespace sandfleet::test
