// What those who pass HTTP messages on have in common. This header includes Beast, which is slow to compile.
#pragma once

#include <string>
#include <utility>
#include <vector>
// Asio 1.81 needs <utility> first.
#include <boost/beast/http/fields.hpp>
#include <boost/beast/http/string_body.hpp>

namespace sandfleet {

// Beast's string_body, except that it does not reserve the announced length, which may be anything.
struct GrowingBody {
  using value_type = std::string;  // NOLINT(readability-identifier-naming)

  struct reader : boost::beast::http::string_body::reader {  // NOLINT(readability-identifier-naming)
    using boost::beast::http::string_body::reader::reader;
    static void init(const boost::optional<std::uint64_t>& /*length*/, boost::beast::error_code& error) { error = {}; }
  };
};

// A message's headers without those that concern only one connection, or the framing of its body.
[[nodiscard]] std::vector<std::pair<std::string, std::string>> end_to_end_headers(
    const boost::beast::http::fields& fields);

// Appends a line for each header.
void append_headers(std::string& head, const std::vector<std::pair<std::string, std::string>>& headers);

// A reply in plain text that closes its connection. `more_head` has whole lines.
[[nodiscard]] std::string plain_reply(std::string_view status, std::string_view text, std::string_view more_head = {});

// Appends `bytes` as one chunk of a chunked body. Empty bytes add nothing, as an empty chunk would end the body.
void append_chunk(std::string& out, std::string_view bytes);
inline constexpr std::string_view kLastChunk = "0\r\n\r\n";

}  // namespace sandfleet
