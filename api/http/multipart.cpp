#include "api/http/multipart.hpp"

#include <boost/algorithm/string/find.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "core/outcome.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostHeaderBytes = 16'384;

[[noreturn]] void fail(const std::string& why) {
  throw Refused(RefusalCode::malformed_request, "the multipart body " + why);
}

// The value of one parameter in a header such as `form-data; name="file"`. Empty if the header lacks it.
std::string parameter(std::string_view header, std::string_view name) {
  for (std::size_t at = header.find(';'); at < header.size(); at = header.find(';', at)) {
    const std::size_t equals = header.find('=', at);
    if (equals == std::string_view::npos) break;
    const std::string key = boost::trim_copy(std::string(header.substr(at + 1, equals - at - 1)));
    const bool is_quoted = header.substr(equals + 1).starts_with('"');
    std::string value;
    for (at = equals + (is_quoted ? 2 : 1); at < header.size() && header[at] != (is_quoted ? '"' : ';'); ++at) {
      if (header.substr(at, 2) == R"(\")" || header.substr(at, 2) == R"(\\)") ++at;
      value += header[at];
    }
    if (boost::iequals(key, name)) return value;
  }
  return {};
}

}  // namespace

MultipartParser::MultipartParser(std::string_view content_type) {
  const std::string boundary = boost::trim_copy(parameter(content_type, "boundary"));
  if (boundary.empty() || boundary.size() > 70) fail("needs a boundary of 1 to 70 characters in its Content-Type");
  delimiter_ = "\r\n--" + boundary;
}

void MultipartParser::feed(std::string_view bytes) {
  if (state_ != State::done) unread_ += bytes;
}

std::optional<MultipartParser::Event> MultipartParser::next() {
  while (state_ == State::preamble) {
    if (!read_content()) return std::nullopt;
  }
  if (state_ == State::done) return std::nullopt;
  return state_ == State::content ? read_content() : read_headers();
}

std::optional<MultipartParser::Event> MultipartParser::read_content() {
  const std::size_t found = unread_.find(delimiter_);
  if (found == 0) {
    unread_.erase(0, delimiter_.size());
    state_ = State::after_boundary;
    return PartEnds{};
  }
  // The last bytes are held back, as they may be the beginning of a boundary.
  const std::size_t certain = std::min(found, unread_.size() - std::min(unread_.size(), delimiter_.size() - 1));
  if (certain == 0) return std::nullopt;
  std::string content = unread_.substr(0, certain);
  unread_.erase(0, certain);
  return content;
}

std::optional<MultipartParser::Event> MultipartParser::read_headers() {
  if (unread_.starts_with("--")) {
    state_ = State::done;
    return std::nullopt;
  }
  const std::size_t end = unread_.find("\r\n\r\n");
  if (std::min(end, unread_.size()) > kMostHeaderBytes) fail("has a part whose headers are larger than 16 KiB");
  if (end == std::string::npos) return std::nullopt;
  const std::string headers = unread_.substr(0, end + 2);
  unread_.erase(0, end + 4);
  state_ = State::content;

  const auto found = boost::ifind_first(headers, "\r\ncontent-disposition:");
  if (!found) fail("has a part without a Content-Disposition");
  const std::string_view rest(found.end(), headers.end());
  const std::string_view disposition = rest.substr(0, rest.find("\r\n"));
  return PartBegins{parameter(disposition, "name"),
                    boost::replace_all_copy(parameter(disposition, "filename"), "%22", "\"")};
}

void MultipartParser::finish() const {
  if (state_ != State::done) fail("ends before its last boundary");
}

}  // namespace sandfleet
