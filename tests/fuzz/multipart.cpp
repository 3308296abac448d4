// A form gives the same parts, or is refused alike, however it is cut. The first line is the content type's parameters.
#include "api/http/multipart.hpp"

#include "core/outcome.hpp"
#include "tests/fuzz/target.hpp"

namespace sandfleet::test {
namespace {

std::optional<std::string> parts_of(const std::string& type, std::string_view body, std::size_t step) try {
  MultipartParser parser(type);
  std::string parts;
  for (std::size_t at = 0; at < body.size(); at += step) {
    parser.feed(body.substr(at, step));
    while (const auto event = parser.next()) {
      if (const auto* part = std::get_if<MultipartParser::PartBegins>(&*event))
        parts += "<" + part->name + "|" + part->filename + ">";
      if (const auto* content = std::get_if<std::string>(&*event)) parts += *content;
    }
  }
  parser.finish();
  return parts;
} catch (const Refused&) {
  return std::nullopt;
}

}  // namespace

void fuzz(std::string_view bytes) {
  const std::string_view parameters = bytes.substr(0, bytes.find('\n'));
  const std::string type = "multipart/form-data; " + std::string(parameters);
  const std::string_view body = bytes.substr(std::min(bytes.size(), parameters.size() + 1));
  must_hold(parts_of(type, body, body.size()) == parts_of(type, body, 1 + (bytes.size() % 13)));
}

}  // namespace sandfleet::test
