#include "api/http/multipart.hpp"

#include "core/outcome.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using Parts = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kType = R"(multipart/form-data; charset=utf-8; boundary="ab")";

Parts parse(std::string_view body, const std::function<std::string_view(std::string_view&)>& take) {
  MultipartParser parser(kType);
  Parts parts;
  while (!body.empty()) {
    parser.feed(take(body));
    while (const auto event = parser.next()) {
      if (const auto* part = std::get_if<MultipartParser::PartBegins>(&*event)) parts.emplace_back(part->filename, "");
      if (const auto* content = std::get_if<std::string>(&*event)) parts.at(parts.size() - 1).second += *content;
    }
  }
  parser.finish();
  return parts;
}

Parts parse_in_chunks(std::string_view body) {
  return parse(body, [](std::string_view& rest) { return draw_chunk(rest, 12); });
}

RC_GTEST_PROP(Multipart, GivesBackEveryPartHoweverItIsCut, ()) {
  Parts parts(draw(1, 3));
  std::string body = draw(0, 1) == 0 ? "" : "a preamble\r\n";
  for (auto& [name, content] : parts) {
    name = draw_text({"a", "/", "é", ";", "=", " ", "%"}, 6);
    content = draw_text({"\r", "\n", "\r\n--a", "-", "x", "\r\n\r\n"}, 20);
    body.append("--ab\r\ncontent-disposition: form-data; name=file; filename=\"").append(name).append("\"\r\n\r\n");
    body.append(content).append("\r\n");
  }
  RC_ASSERT(parse_in_chunks(body + "--ab--\r\n") == parts);
  RC_ASSERT_THROWS_AS(parse_in_chunks(body.substr(0, draw(0, static_cast<int>(body.size())))), Refused);
}

RC_GTEST_PROP(Multipart, ParsesOrRefusesAnything, ()) {
  const std::string body =
      draw_text({"--ab", "\r\n", "--", "Content-Disposition:", "; filename=", "\"", "\\", "x"}, 30);
  const auto outcome = [&](const auto& read) -> std::optional<Parts> {
    try {
      return read();
    } catch (const Refused&) {
      return std::nullopt;
    }
  };
  const auto whole =
      outcome([&] { return parse(body, [](std::string_view& rest) { return std::exchange(rest, {}); }); });
  RC_ASSERT(whole == outcome([&] { return parse_in_chunks(body); }));
}

}  // namespace
}  // namespace sandfleet::test
