#include "tests/simulation/audit.hpp"

#include <boost/algorithm/string/split.hpp>
#include <cmath>

#include "store/sandbox_table.hpp"

namespace sandfleet::test {
namespace {

struct Row {
  SandboxId id = 0;
  int session = 0;
  bool is_rented = false;
  std::string provider_id;
  std::string end_reason;
  Duration time{};
  double usd = 0;
};

std::vector<Row> sandbox_rows(const LedgerFile& ledger) {
  std::vector<Row> rows;
  for (const std::string& line : ledger.rows(R"sql(
         SELECT id, session_id, backend, coalesce(provider_id, ''), end_reason, coalesce(sum(duration_us), 0),
                total(duration_us * usd_per_second) / 1e6
         FROM sandboxes LEFT JOIN intervals ON sandbox_id = id GROUP BY id)sql")) {
    std::vector<std::string> cells;
    boost::split(cells, line, [](char c) { return c == '|'; });
    rows.push_back({std::stoll(cells[0]), std::stoi(cells[1]), cells[2] == "e2b", cells[3], cells[4],
                    Duration(std::stoll(cells[5])), std::stod(cells[6])});
  }
  return rows;
}

void check_time(World& world, const std::string& name, Duration charged, Duration least, Duration most) {
  world.check(charged >= least && charged <= most,
              fmt::format("{} is charged {} s, and not from {} to {}", name, to_seconds(charged), to_seconds(least),
                          to_seconds(most)));
}

void audit_requests(World& world) {
  std::map<std::string, std::vector<std::string>> statuses;
  for (const std::string& row : world.ledger.rows("SELECT id, status FROM runs"))
    statuses[row.substr(0, row.find('|'))].push_back(row.substr(row.find('|') + 1));
  for (std::size_t number = 0; number < world.requests.size(); ++number) {
    const Request& request = world.requests[number];
    const std::string id = fmt::format("run_{}", number);
    const std::vector<std::string>& rows = statuses[id];
    const bool has_crashed = world.crashes.contains(request.life);
    world.check(request.executions <= 1 && rows.size() <= 1, id + " was doubled");
    world.check(!request.is_over_budget || request.executions == 0, id + " passed its tenant's budget");
    if (request.is_over_budget) ++world.events["a tenant over its budget"];
    world.check(has_crashed || std::cmp_greater_equal(rows.size(), request.executions), id + " ran and has no row");
    if (!request.answer || !request.answer->is_done()) {
      world.check(has_crashed, id + " was not answered");
      continue;
    }
    const OrRefusal<RunResult>& answer = request.answer->get();
    const std::string outcome(answer ? name_of(answer->status) : name_of(answer.error().code));
    ++world.events["answered " + outcome];
    if (answer) {
      world.check(rows == std::vector{outcome}, id + " is not in the ledger as it was answered");
    } else {
      world.check(request.executions == 0 || answer.error().detail.starts_with("the code ran"),
                  id + " ran and was refused");
    }
  }
}

// The worker counts the ends that no daemon saw, so the ledger is exact across crashes and gaps.
void audit_host(World& world, const std::vector<Row>& rows) {
  std::size_t found = 0;
  for (const Row& row : rows) {
    if (row.is_rented) continue;
    const auto real = world.on_host.find(row.id);
    Duration time{};
    Duration unwatched{};
    if (real != world.on_host.end()) {
      ++found;
      unwatched = real->second.unwatched;
      time = real->second.ended.value_or(Instant::max()) - real->second.began;
    }
    check_time(world, fmt::format("sandbox {}", row.id), row.time, time, time + unwatched);
  }
  world.check(found == world.on_host.size(), "a sandbox on the host has no row");
}

// A reported start is believed if the sandbox could have begun then.
Duration credible_skew(const World& world, Duration life) {
  Duration most{};
  for (const Duration skew : world.skews) most = skew < life + kUsualLatency ? std::max(most, skew) : most;
  return most;
}

// A provider does not say when a sandbox ended. After a fault it may be charged for as long as it could have lasted.
Duration most_charged(const World& world, const CloudSandbox& real) {
  Duration most = real.is_disturbed || real.is_between_daemons ? real.expires - real.began + 60s
                                                               : real.ends - real.began + (2 * kUsualLatency) + 1us;
  // A renewal that is not answered may have worked, and for a kept sandbox it asks for the longest gap too.
  if (real.is_disturbed && !real.name.empty()) most += kLongestGap;
  if (!world.skews.empty()) most += real.began - real.ordered;  // Its reported start may have been out of the question.
  return most;
}

void audit_cloud(World& world, const std::vector<Row>& rows) {
  double billed_usd = 0;
  for (const auto& [id, real] : world.in_cloud) {
    world.check(!real.is_alive(world.clock.now()), id + " has leaked");
    const Duration time = real.ends - real.began;
    billed_usd += std::ceil(to_seconds(time)) * kCloudUsdPerSecond;
    Duration charged{};
    int count = 0;
    for (const Row& row : rows) {
      if (row.provider_id != id && (!row.provider_id.empty() || row.id != real.label)) continue;
      charged += row.time;
      count += int{row.time > Duration(0)};
    }
    world.check(count <= 1, fmt::format("{} is charged in {} rows", id, count));
    Duration unknown{};  // All of it, if the daemon that first saw it also ended it and could write neither.
    for (const auto& [life, blackout] : world.crashes) {
      if (real.ends >= blackout.from && real.ends <= blackout.until)
        unknown = count == 0 ? time : real.ends - blackout.from;
    }
    check_time(world, id, charged, time - unknown - credible_skew(world, time), most_charged(world, real));
    ++world.events[real.is_disturbed ? "a cloud sandbox with a fault" : "a sound cloud sandbox"];
  }
  world.check(billed_usd <= world.cloud_budget_usd,
              fmt::format("the bill is ${}, for a budget of ${}", billed_usd, world.cloud_budget_usd));
}

// The provider bills whole seconds, and nothing for what it refused.
void audit_cloud_charges(World& world, const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    if (!row.is_rented) continue;
    const double due_usd = std::ceil(to_seconds(row.time)) * kCloudUsdPerSecond;
    world.check(std::abs(row.usd - due_usd) < 1e-6,
                fmt::format("sandbox {} costs ${} for {} s", row.id, row.usd, to_seconds(row.time)));
    const bool is_refusal_forgotten = world.crashes.contains(row.session) && row.end_reason == "lost";
    if (!world.was_surely_refused[row.id] || is_refusal_forgotten) continue;
    ++world.events["a refused cloud sandbox"];
    check_time(world, fmt::format("the refused sandbox {}", row.id), row.time, {}, {});
  }
}

}  // namespace

void audit(World& world) {
  world.check(world.ledger.rows("SELECT 1 FROM sandboxes WHERE ended_us IS NULL").empty(), "a row is still open");
  world.check(world.ledger.rows("SELECT 1 FROM intervals WHERE coalesce(duration_us, -1) < 0").empty(),
              "an interval has no length");
  world.check(world.worker.saved.empty(), "saved files have leaked");
  world.check(SandboxTable::read_all(world.records_path, SandboxTable::Kind::sandbox).empty(), "a record has leaked");
  const std::vector<Row> rows = sandbox_rows(world.ledger);
  audit_requests(world);
  audit_host(world, rows);
  audit_cloud(world, rows);
  audit_cloud_charges(world, rows);
}

}  // namespace sandfleet::test
