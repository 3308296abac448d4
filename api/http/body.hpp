#pragma once

#include <boost/beast/http/string_body.hpp>

namespace sandfleet {

// Beast's string_body, but it does not set aside the length that a request announces, which for an upload is any.
struct GrowingBody {
  using value_type = std::string;  // NOLINT(readability-identifier-naming)

  struct reader : boost::beast::http::string_body::reader {  // NOLINT(readability-identifier-naming)
    using boost::beast::http::string_body::reader::reader;
    static void init(const boost::optional<std::uint64_t>& /*length*/, boost::beast::error_code& error) { error = {}; }
  };
};

}  // namespace sandfleet
