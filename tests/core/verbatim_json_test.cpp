#include "core/verbatim_json.hpp"

#include <nlohmann/json.hpp>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

RC_GTEST_PROP(IsJson, AgreesWithAParser, ()) {
  const std::string text = draw_text({"[", "]", "{", "}", ",",   ":", R"("k":)", "\"",   R"("é\n")", "\\", "\xc3",
                                      "0", "1", "-", ".", "e+1", " ", "\n",      "null", "[]",       "{}"},
                                     6);
  RC_PRE(text.find("e+11") == std::string::npos);  // The parser refuses a number that no double can hold.
  RC_ASSERT(is_json(text) == nlohmann::json::accept(text));
}

TEST(IsJson, TakesWhatTheGrammarAllowsAndNoMore) {
  for (const char* text : {"1e999", R"("\ud800")", R"( {"a": [1, {"b": {}}, []], "a": -0.5E-3} )"})
    EXPECT_TRUE(is_json(text)) << text;
  for (const char* text : {"", "[1,]", R"({"a":1,})", R"({"a":1,"b"})", "[}", "[1]]", "01", "1,2", R"("\u12")", "NaN"})
    EXPECT_FALSE(is_json(text)) << text;
  const std::string deep = std::string(1'000'000, '[') + std::string(1'000'000, ']');
  EXPECT_TRUE(is_json(deep));
  EXPECT_FALSE(is_one_line_ascii_json(deep));
}

}  // namespace
}  // namespace sandfleet::test
