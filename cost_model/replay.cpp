#include "cost_model/replay.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <queue>
#include <utility>

#include "cost_model/queueing.hpp"

namespace sandfleet {
namespace {

// Room on a host is counted in whole units, so that it comes back exactly when a run ends.
using Room = std::int64_t;
constexpr Room kWholeHost = Room{1} << 42;

struct Running {
  Duration end{};
  Room room = 0;
  std::size_t host = 0;

  bool operator>(const Running& other) const { return end > other.end; }
};

using SoonestFirst = std::priority_queue<Running, std::vector<Running>, std::greater<>>;

// Gives the room and the price of a run's size. It caches the last size, because most runs have the size of the run
// before.
class RunWeigher {
 public:
  explicit RunWeigher(const ReplayRules& rules) : rules_(rules) {}

  void select(Trace::Size size) {
    if (size_ == size) return;
    size_ = size;
    weight_ = rules_.weigh(size);
  }

  [[nodiscard]] Room room() const { return kWholeHost / static_cast<Room>(weight_.slots_per_host); }
  [[nodiscard]] double usd_per_second() const { return weight_.usd_per_second; }

 private:
  const ReplayRules& rules_;
  std::optional<Trace::Size> size_;
  RunWeight weight_;
};

// An endless row of hosts for first-fit placement. It is a binary tree in which each node has the most free room of any
// host below it, so that finding a host takes logarithmic time.
class HostRow {
 public:
  // Takes `room` from the first host that has it, and returns that host's index.
  std::size_t take(Room room) {
    if (free_[1] < room) add_hosts();
    std::size_t node = 1;
    while (node < hosts()) node = free_[2 * node] >= room ? 2 * node : (2 * node) + 1;
    const std::size_t host = node - hosts();
    give_back(host, -room);
    return host;
  }

  void give_back(std::size_t host, Room room) {
    std::size_t node = hosts() + host;
    free_[node] += room;
    while ((node /= 2) > 0) free_[node] = std::max(free_[2 * node], free_[(2 * node) + 1]);
  }

 private:
  [[nodiscard]] std::size_t hosts() const { return free_.size() / 2; }

  void add_hosts() {
    std::vector<Room> larger(2 * free_.size(), kWholeHost);
    std::copy(free_.begin() + std::ssize(free_) / 2, free_.end(), larger.begin() + std::ssize(free_));
    free_ = std::move(larger);
    for (std::size_t node = hosts() - 1; node > 0; --node) {
      free_[node] = std::max(free_[2 * node], free_[(2 * node) + 1]);
    }
  }

  std::vector<Room> free_{kWholeHost, kWholeHost};  // The root is at 1.
};

// A histogram of how much of some resource each run needed on arrival.
class NeedHistogram {
 public:
  void add(std::size_t need) {
    if (need >= runs_by_need_.size()) runs_by_need_.resize(need + 1);
    ++runs_by_need_[need];
    ++runs_;
  }

  // The least amount that is enough for all but kMayWait of the runs.
  [[nodiscard]] double enough() const {
    double may_wait = kMayWait * runs_;
    std::size_t need = runs_by_need_.size() - 1;
    while ((may_wait -= runs_by_need_[need]) >= 0) --need;
    return static_cast<double>(need);
  }

 private:
  std::vector<double> runs_by_need_;
  double runs_ = 0;
};

// Turns the work on each host into the share of all work that lies on that host and the later ones. That share is what
// overflows if only the earlier hosts exist.
std::vector<Overflow> shares_from_each_host(std::vector<Overflow> work) {
  Overflow all{0, 0, 0};
  for (auto host = work.rbegin(); host != work.rend(); ++host) {
    *host =
        all = {all.time_share + host->time_share, all.run_share + host->run_share, all.cost_share + host->cost_share};
  }
  for (Overflow& host : work) {
    host = {host.time_share / all.time_share, host.run_share / all.run_share,
            all.cost_share > 0 ? host.cost_share / all.cost_share : 0};
  }
  return work;
}

// Each run takes the first host that has room. The first N hosts then behave as if there were no others, so one pass
// gives the overflow for every N. Returns a lower bound on the hosts that are enough if runs queue instead.
double play_without_queue(const Trace& trace, const ReplayRules& rules, Replay& replay) {
  RunWeigher weigher(rules);
  HostRow row;
  SoonestFirst running;
  double hosts_in_use = 0;
  std::vector<Overflow> work_by_host;
  NeedHistogram runs_needed;
  NeedHistogram hosts_needed;
  std::size_t played = 0;
  for (const Trace::Arrival& run : trace.arrivals) {
    if (rules.progress && played++ % 65'536 == 0) rules.progress(played, trace.arrivals.size());
    for (; !running.empty() && running.top().end <= run.at; running.pop()) {
      row.give_back(running.top().host, running.top().room);
      hosts_in_use -= static_cast<double>(running.top().room) / kWholeHost;
    }
    weigher.select(run.size);
    const std::size_t host = row.take(weigher.room());
    running.push({run.at + run.duration, weigher.room(), host});
    hosts_in_use += static_cast<double>(weigher.room()) / kWholeHost;
    runs_needed.add(running.size());
    hosts_needed.add(static_cast<std::size_t>(std::ceil(hosts_in_use - 1e-7)));

    if (host == work_by_host.size()) work_by_host.push_back({0, 0, 0});
    work_by_host[host].time_share += to_seconds(run.duration);
    work_by_host[host].run_share += 1;
    work_by_host[host].cost_share += to_seconds(run.duration) * weigher.usd_per_second();
  }
  replay.overflow_by_hosts = shares_from_each_host(std::move(work_by_host));
  replay.runs_at_once = runs_needed.enough();
  return hosts_needed.enough();
}

// Whether at most kMayWait of the runs wait, in a first-come queue for `hosts` hosts.
bool few_runs_wait(const Trace& trace, const ReplayRules& rules, double hosts) {
  auto may_wait = static_cast<std::int64_t>(kMayWait * static_cast<double>(trace.arrivals.size()));
  RunWeigher weigher(rules);
  SoonestFirst running;
  double free_hosts = hosts + 1e-7;
  Duration start{};
  for (const Trace::Arrival& run : trace.arrivals) {
    weigher.select(run.size);
    const double need = static_cast<double>(weigher.room()) / kWholeHost;
    start = std::max(start, run.at);
    for (; !running.empty() && (running.top().end <= start || free_hosts < need); running.pop()) {
      start = std::max(start, running.top().end);
      free_hosts += static_cast<double>(running.top().room) / kWholeHost;
    }
    if (start > run.at && --may_wait < 0) return false;
    free_hosts -= need;
    running.push({start + run.duration, weigher.room()});
  }
  return true;
}

double runs_in_window_of(const Trace& trace, Duration window) {
  const std::vector<Trace::Arrival>& runs = trace.arrivals;
  NeedHistogram needs;
  for (std::size_t first = 0, last = 0; last < runs.size(); ++last) {
    while (runs[last].at - runs[first].at >= window) ++first;
    needs.add(last - first + 1);
  }
  return needs.enough();
}

std::vector<double> timeline_of(const Trace& trace, Duration span) {
  std::priority_queue<Duration, std::vector<Duration>, std::greater<>> ends;
  const auto running_at = [&](Duration time) {
    while (!ends.empty() && ends.top() <= time) ends.pop();
    return static_cast<double>(ends.size());
  };
  std::vector<double> timeline;
  auto run = trace.arrivals.begin();
  const Duration length = (span / std::int64_t{Replay::kTimelineParts}) + Duration(1);
  for (Duration start{}; timeline.size() < Replay::kTimelineParts; start += length) {
    double most = running_at(start);
    for (; run != trace.arrivals.end() && run->at < start + length; ++run) {
      most = std::max(most, running_at(run->at) + 1);
      ends.push(run->at + run->duration);
    }
    timeline.push_back(most);
  }
  return timeline;
}

void measure_durations(const Trace& trace, const ReplayRules& rules, Replay& replay) {
  RunWeigher weigher(rules);
  double seconds = 0;
  double usd = 0;
  double usd_squared = 0;
  for (const Trace::Arrival& run : trace.arrivals) {
    weigher.select(run.size);
    replay.longest_run = std::max(replay.longest_run, run.duration);
    seconds += to_seconds(run.duration);
    const double run_usd = to_seconds(run.duration) * weigher.usd_per_second();
    usd += run_usd;
    usd_squared += run_usd * run_usd;
  }
  replay.load = seconds / to_seconds(replay.span);
  // A few runs say little about their own spread. So they are pooled with five imaginary runs of exponentially
  // distributed length, whose relative variance is 1.
  constexpr double kAssumedRuns = 5;
  const auto runs = static_cast<double>(replay.runs);
  const double spread = usd > 0 ? std::max(0.0, (usd_squared * runs / (usd * usd)) - 1) : 0;
  replay.cost_error = std::sqrt(((spread * runs) + kAssumedRuns) / (runs - 1 + kAssumedRuns) / runs);
}

}  // namespace

Overflow Replay::overflow(double hosts) const {
  if (hosts >= static_cast<double>(overflow_by_hosts.size())) return {0, 0, 0};
  return overflow_by_hosts[static_cast<std::size_t>(hosts)];
}

Duration time_at_peak_concurrency(const Trace& trace) {
  const double peak = std::ranges::max(timeline_of(trace, trace.arrivals.back().at));
  double busy_s = 0;
  for (const Trace::Arrival& run : trace.arrivals) busy_s += to_seconds(run.duration);
  return std::chrono::round<Duration>(std::chrono::duration<double>(busy_s / peak));
}

Replay replay_trace(const Trace& trace, Duration span, const ReplayRules& rules) {
  Replay replay{.runs = trace.arrivals.size(), .span = span, .timeline = timeline_of(trace, span)};
  replay.peak_runs = std::ranges::max(replay.timeline);
  measure_durations(trace, rules, replay);
  const double least_hosts = std::max(1.0, play_without_queue(trace, rules, replay));
  replay.hosts_for_waiting =
      least_enough(least_hosts, [&](double hosts) { return few_runs_wait(trace, rules, hosts); });
  replay.runs_in_window = runs_in_window_of(trace, rules.window);
  return replay;
}

}  // namespace sandfleet
