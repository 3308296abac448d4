#include "cli/bench/load.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <stdexcept>
#include <thread>

#include "cli/bench/connection.hpp"

namespace sandfleet::bench {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// An open loop seldom has more runs in flight. Beyond this it connects on demand, which counts in the run's latency.
constexpr int kOpenLoopSpareConnections = 32;
// connect() returns before the daemon has accepted, and the first run should not queue behind that work.
constexpr auto kTimeToAccept = std::chrono::milliseconds(10);

std::runtime_error unreachable(const Target& target, const error_code& error) {
  return std::runtime_error(fmt::format("cannot connect to a daemon at {}: {}", target.authority, error.message()));
}

// A name may have several addresses, of which the daemon listens on one.
tcp::endpoint find_endpoint(asio::io_context& io, const Target& target) {
  error_code error;
  for (const auto& entry : tcp::resolver(io).resolve(target.host, target.port, error)) {
    error = Connection(io, entry.endpoint()).open();
    if (!error) return entry.endpoint();
  }
  throw unreachable(target, error);
}

Outcome outcome_of(const Reply& reply, const Program& program) {
  switch (reply.failure) {
    case Reply::Failure::unreachable:
      return {.kind = Outcome::Kind::unanswered, .name = "unreachable"};
    case Reply::Failure::connection_lost:
      return {.kind = Outcome::Kind::unanswered, .name = "connection_lost"};
    case Reply::Failure::timed_out:
      return {.kind = Outcome::Kind::unanswered, .name = "no_reply"};
    case Reply::Failure::none:
      break;
  }
  return classify_reply(reply.status, reply.body, program);
}

// The working state of one run_load call. A run is released when its pacing says so, sent when a connection is free,
// and recorded when it is answered.
class Generator {
 public:
  Generator(const Load& load, const Target& target)
      : load_(load), target_(target), endpoint_(find_endpoint(io_, target)) {
    for (const Program& program : load.programs) requests_.push_back(serialise_request(target, program));
  }

  std::vector<Sample> run() {
    std::visit([this](const auto& pacing) { begin(pacing); }, load_.pacing);
    watch_for_timeouts();
    while (next_due_ || samples_.size() < released_) io_.run_one();
    return {samples_.begin(), samples_.end()};
  }

 private:
  template <typename OpenPacing>
  void begin(const OpenPacing& pacing) {
    connect_and_start_clock(std::min(kOpenLoopSpareConnections, load_.max_connections));
    next_due_ = schedule_.emplace(pacing, load_.extent).next();
    release_on_schedule(Nanos::zero());
  }

  void begin(const ClosedLoop& pacing) {
    connect_and_start_clock(pacing.clients);
    for (int client = 0; client < pacing.clients; ++client) release_if_admitted();
  }

  void begin(const Burst& pacing) {
    connect_and_start_clock(pacing.size);
    for (int run = 0; run < pacing.size; ++run) release(Nanos::zero(), Nanos::zero());
  }

  void connect_and_start_clock(int connections) {
    for (int count = 0; count < connections; ++count) {
      if (const error_code error = add_connection().open()) throw unreachable(target_, error);
    }
    std::this_thread::sleep_for(kTimeToAccept);
    start_ = Stopwatch::now();
  }

  Connection& add_connection() { return *idle_.emplace_back(&connections_.emplace_back(io_, endpoint_)); }

  void release_on_schedule(Nanos now) {
    for (; next_due_ && *next_due_ <= now; next_due_ = schedule_->next()) release(*next_due_, now);
    if (!next_due_) return;
    pacer_.expires_at(start_ + *next_due_);
    pacer_.async_wait([this](error_code) { release_on_schedule(elapsed()); });
  }

  void release_if_admitted() {
    const Nanos now = elapsed();
    if (!daemon_gone_ && load_.extent.admits(static_cast<std::int64_t>(released_), now)) release(now, now);
  }

  void release(Nanos due, Nanos now) {
    waiting_.push_back({.program = released_++ % requests_.size(), .timing = {due, now}, .outcome = {}});
    if (idle_.empty() && std::ssize(connections_) < load_.max_connections) add_connection();
    send_next();
  }

  void send_next() {
    if (waiting_.empty() || idle_.empty()) return;
    Connection* connection = idle_.back();
    idle_.pop_back();
    const Sample sample = std::move(waiting_.front());
    waiting_.pop_front();
    connection->exchange(requests_[sample.program], [this, connection, sample](const Reply& reply) {
      record(sample, reply);
      idle_.push_back(connection);
      send_next();
      if (std::holds_alternative<ClosedLoop>(load_.pacing)) release_if_admitted();
    });
  }

  void record(Sample sample, const Reply& reply) {
    sample.timing.answered = reply.at - start_;
    sample.outcome = outcome_of(reply, load_.programs[sample.program]);
    samples_.push_back(std::move(sample));
    if (reply.failure == Reply::Failure::unreachable) {
      daemon_gone_ = true;
      next_due_.reset();
    }
  }

  // One slow timer for all, since a timer for each run would add system calls to its latency.
  void watch_for_timeouts() {
    watchdog_.expires_after(std::min<Nanos>(load_.reply_timeout, std::chrono::seconds(1)));
    watchdog_.async_wait([this](error_code) {
      const auto cutoff = Stopwatch::now() - load_.reply_timeout;
      for (Connection& connection : connections_) connection.time_out_if_older(cutoff);
      watch_for_timeouts();
    });
  }

  [[nodiscard]] Nanos elapsed() const { return Stopwatch::now() - start_; }

  const Load& load_;
  const Target& target_;
  asio::io_context io_{1};
  tcp::endpoint endpoint_;
  asio::steady_timer pacer_{io_}, watchdog_{io_};
  std::vector<std::string> requests_;
  std::deque<Connection> connections_;
  std::vector<Connection*> idle_;
  std::optional<Schedule> schedule_;
  std::optional<Nanos> next_due_;
  Stopwatch::time_point start_;
  std::size_t released_ = 0;
  bool daemon_gone_ = false;
  std::deque<Sample> waiting_;
  std::deque<Sample> samples_;  // Not a vector, whose growing would pause the load to move the samples.
};

}  // namespace

std::vector<Sample> run_load(const Load& load, const Target& target) { return Generator(load, target).run(); }

}  // namespace sandfleet::bench
