#include "report/render.hpp"

#include <gmock/gmock.h>

namespace sandfleet {
namespace {

using testing::HasSubstr;
using testing::Not;

Table table_with(const Cell& cell) { return {"T", {{"label", "Label"}, {"usd", "Cost", Unit::usd}}, {{cell, -1.5}}}; }

Document document_with(const std::string& text) {
  const Chart chart{.title = text, .categories = {text}, .series = {{text, {{0, 1}}}}, .markers = {{text}}};
  return {text, text, text, {{text, text}}, {table_with(text), chart, Notes{text, {text}}}};
}

TEST(Render, CsvKeepsTextFromBeingAFormulaAndLeavesNumbersAlone) {
  const std::pair<const char*, std::string> cases[] = {
      {"=1+1", "'=1+1"},     {"+1", "'+1"},         {"-1", "'-1"},        {"@x", "'@x"},     {" =1", "' =1"},
      {"a;=1", R"("a;=1")"}, {"a\"b", R"("a""b")"}, {"a\nb", "\"a\nb\""}, {"plain", "plain"}};
  for (const auto& [text, field] : cases) EXPECT_EQ(render_csv(table_with(text)), "label,usd\n" + field + ",-1.5\n");
}

TEST(Render, HtmlEscapesTextEverywhere) {
  const std::string page = render_html(document_with(R"("'></script><img src=x>{{title}})"));
  EXPECT_THAT(page, Not(HasSubstr("<img")));
  EXPECT_THAT(page, Not(HasSubstr(R"("'>)")));
  EXPECT_THAT(page, HasSubstr("&lt;img src=x&gt;{{title}}"));
}

TEST(Render, TerminalTextCannotMoveTheCursor) {
  const std::string text = render_terminal(document_with("a\x1b[2J\rb"));
  EXPECT_EQ(text.find_first_of("\x1b\r"), std::string::npos);
  EXPECT_THAT(text, HasSubstr("-$1.50"));
}

}  // namespace
}  // namespace sandfleet
