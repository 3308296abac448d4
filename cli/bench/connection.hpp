// A keep-alive HTTP connection that does as little as it can between sending a request and timing its reply, so that
// the time measured is the daemon's.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace sandfleet::bench {

using Stopwatch = std::chrono::steady_clock;

struct Reply {
  enum class Failure { none, unreachable, connection_lost, timed_out };
  Stopwatch::time_point at;  // When the reply's last byte had been read.
  Failure failure = Failure::none;
  unsigned status = 0;
  std::string body{};
};

// One connection of a load, with one exchange at a time. The load generator owns it, and must keep it for as long as
// the io_context runs.
class Connection {
 public:
  using Handler = std::function<void(const Reply&)>;

  Connection(boost::asio::io_context& io, boost::asio::ip::tcp::endpoint endpoint);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Connects now, so that the first exchange does not pay for it.
  [[nodiscard]] boost::system::error_code open();

  // Connects if need be. `request` must last until `done` is called.
  void exchange(std::string_view request, Handler done);

  // Fails an exchange that began before `cutoff`.
  void time_out_if_older(Stopwatch::time_point cutoff);

 private:
  struct Parser;

  void write(std::string_view request);
  void read();
  void finish(Reply::Failure failure);
  void disable_nagle();
  void close();

  boost::asio::ip::tcp::socket socket_;
  boost::asio::ip::tcp::endpoint endpoint_;
  std::unique_ptr<Parser> parser_;
  Handler done_;
  Stopwatch::time_point last_began_ = Stopwatch::now();
  bool timed_out_ = false;
};

}  // namespace sandfleet::bench
