#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace sandfleet {

// Splits multipart/form-data as it arrives, and holds little more than the last bytes that it was fed. One parser
// serves one request. A malformed body throws Refused.
class MultipartParser {
 public:
  struct PartBegins {
    std::string name;
    std::string filename;
  };
  struct PartEnds {};
  using Event = std::variant<PartBegins, std::string, PartEnds>;  // A string is some of a part's content.

  explicit MultipartParser(std::string_view content_type);

  void feed(std::string_view bytes);

  // Returns nothing if the parser needs more bytes, or the body has ended.
  [[nodiscard]] std::optional<Event> next();

  // Throws unless the last boundary has been seen.
  void finish() const;

 private:
  enum class State : std::uint8_t { preamble, after_boundary, content, done };

  std::optional<Event> read_content();
  std::optional<Event> read_headers();

  std::string delimiter_;
  std::string unread_ = "\r\n";  // So that a boundary at the very start looks like any other.
  State state_ = State::preamble;
};

}  // namespace sandfleet
