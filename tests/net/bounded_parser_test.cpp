#include "net/bounded_parser.hpp"

#include <gtest/gtest.h>

namespace sandfleet::test {
namespace {

namespace http = boost::beast::http;

// Gives the parser one piece after another, as a reader does, and keeps the last error.
struct Feeder {
  BoundedParser</*is_request=*/true> parser{16 * 1024};
  std::string unparsed;
  boost::system::error_code error;

  void feed(const std::string& piece) {
    unparsed += piece;
    for (error = {}; !error && !unparsed.empty();)
      unparsed.erase(0, parser.parse(boost::asio::buffer(unparsed), error));
  }
};

TEST(BoundedParser, LimitsTheSumOfHeadersThatComeOneAtATime) {
  Feeder feeder;
  feeder.feed("GET / HTTP/1.1\r\nX");
  int headers = 0;
  for (; headers < 100 && feeder.error == http::error::need_more; ++headers)
    feeder.feed(": " + std::string(10'000, 'x') + "\r\nX");
  EXPECT_EQ(feeder.error, http::error::header_limit);
  EXPECT_LE(headers, 4);
}

TEST(BoundedParser, ReportsATrailerThatIsTooLongToStore) {
  Feeder feeder;
  feeder.feed("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: " + std::string(66'000, 'x') + "\r\n\r\n");
  EXPECT_EQ(feeder.error, http::error::header_limit);
}

}  // namespace
}  // namespace sandfleet::test
