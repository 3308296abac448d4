#include "cli/bench/connection.hpp"

#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <optional>
#include <utility>

namespace sandfleet::bench {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;

// Well below the daemon's own idle limit, so that no run is sent into a connection that the daemon has closed.
constexpr auto kLongestIdle = std::chrono::seconds(60);
constexpr std::uint64_t kLargestReply = 1U << 30U;

}  // namespace

struct Connection::Parser {
  boost::beast::flat_buffer buffer;
  std::optional<http::response_parser<http::string_body>> response;
};

Connection::Connection(asio::io_context& io, asio::ip::tcp::endpoint endpoint)
    : socket_(io), endpoint_(std::move(endpoint)), parser_(std::make_unique<Parser>()) {
  parser_->buffer.reserve(4096);  // Beast would otherwise read 512 bytes at a time.
}

Connection::~Connection() = default;

error_code Connection::open() {
  error_code error;
  socket_.connect(endpoint_, error);
  if (!error) disable_nagle();
  return error;
}

void Connection::exchange(std::string_view request, Handler done) {
  const auto now = Stopwatch::now();
  if (now - std::exchange(last_began_, now) > kLongestIdle) close();
  done_ = std::move(done);
  timed_out_ = false;
  if (socket_.is_open()) return write(request);
  socket_.async_connect(endpoint_, [this, request](error_code error) {
    if (error) return finish(Reply::Failure::unreachable);
    disable_nagle();
    write(request);
  });
}

void Connection::time_out_if_older(Stopwatch::time_point cutoff) {
  if (!done_ || last_began_ >= cutoff) return;
  timed_out_ = true;
  close();
}

void Connection::write(std::string_view request) {
  // A failed write is left for the read to report: the daemon may have sent a refusal before it closed.
  asio::async_write(socket_, asio::buffer(request), [this](error_code, std::size_t) { read(); });
}

void Connection::read() {
  parser_->response.emplace().body_limit(kLargestReply);
  http::async_read(socket_, parser_->buffer, *parser_->response, [this](error_code error, std::size_t) {
    finish(error ? Reply::Failure::connection_lost : Reply::Failure::none);
  });
}

void Connection::finish(Reply::Failure failure) {
  Reply reply{.at = Stopwatch::now(), .failure = timed_out_ ? Reply::Failure::timed_out : failure};
  bool reusable = false;
  if (reply.failure == Reply::Failure::none) {
    auto& response = parser_->response->get();
    reply.status = response.result_int();
    reply.body = std::move(response.body());
    reusable = parser_->response->keep_alive();
  }
  if (!reusable) {
    close();
    parser_->buffer.clear();
  }
  std::exchange(done_, nullptr)(reply);
}

void Connection::disable_nagle() {
  error_code ignored;  // A socket this broken fails its exchange.
  socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
}

void Connection::close() {
  error_code ignored;
  socket_.close(ignored);
}

}  // namespace sandfleet::bench
