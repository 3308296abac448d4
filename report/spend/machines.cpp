#include "report/spend/machines.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string>

namespace sandfleet {
namespace {

// `running` are all the sessions on one machine during `period`.
void add_concurrent(std::vector<Session> running, Period period, std::vector<Session>& charged) {
  constexpr double kRoundingError = 1e-6;
  double share = 0;
  for (Session& session : running) {
    session.period = period;
    share += session.machine_share;
  }
  if (share <= 1 + kRoundingError) {
    std::ranges::move(running, std::back_inserter(charged));
    return;
  }
  Session& once = charged.emplace_back(running.front());
  for (const auto price : {&Session::host_usd_per_hour, &Session::ops_usd_per_month, &Session::fees_usd_per_month}) {
    once.*price = std::ranges::max(running, {}, price).*price;
  }
}

void add_machine(std::vector<Session> sessions, std::vector<Session>& charged) {
  std::ranges::sort(sessions, {}, [](const Session& session) { return session.period.start; });
  std::set<WallTime> changes;
  for (const Session& session : sessions) changes.insert({session.period.start, session.period.end});

  std::vector<Session> running;
  auto next = sessions.begin();
  WallTime since;
  for (const WallTime time : changes) {
    add_concurrent(running, {since, time}, charged);
    for (; next != sessions.end() && next->period.start == time; ++next) running.push_back(*next);
    std::erase_if(running, [time](const Session& session) { return session.period.end <= time; });
    since = time;
  }
}

}  // namespace

std::vector<Session> with_machines_counted_once(const std::vector<Session>& sessions) {
  std::vector<Session> charged;
  std::map<std::string, std::vector<Session>> by_machine;
  for (const Session& session : sessions)
    (session.machine.empty() ? charged : by_machine[session.machine]).push_back(session);
  for (auto& [machine, its_sessions] : by_machine) add_machine(std::move(its_sessions), charged);
  return charged;
}

}  // namespace sandfleet
