// This header includes Beast, which is slow to compile.
#pragma once

#include <limits>
#include <stdexcept>

#include "net/http_parts.hpp"
// Keeps the order above.
#include <boost/beast/http/parser.hpp>

namespace sandfleet {

// Beast's parser, for a peer that is not trusted. Beast applies its header limit to each `put` and not to their sum,
// and throws on a trailer of 64 KiB. `parse` reports both as `header_limit`. The body's size is the caller's to limit.
template <bool is_request>
class BoundedParser : public boost::beast::http::parser<is_request, GrowingBody> {
 public:
  // The first line and the headers after it may each have `most_bytes`.
  explicit BoundedParser(std::uint32_t most_bytes) : most_head_bytes_(2 * std::size_t{most_bytes}) {
    this->header_limit(most_bytes);
    this->body_limit(std::numeric_limits<std::uint64_t>::max());
  }

  // Returns how many of the bytes it has used.
  std::size_t parse(boost::asio::const_buffer bytes, boost::system::error_code& error) {
    const bool is_in_head = !this->is_header_done();
    try {
      const std::size_t used = this->put(bytes, error);
      if (is_in_head) head_bytes_ += used;
      if (head_bytes_ <= most_head_bytes_) return used;
    } catch (const std::length_error&) {
      head_bytes_ = most_head_bytes_ + 1;
    }
    error = boost::beast::http::error::header_limit;
    return 0;
  }

 private:
  std::size_t most_head_bytes_;
  std::size_t head_bytes_ = 0;
};

}  // namespace sandfleet
