#include "store/detail.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace sandfleet {
namespace {

SandboxState state_named(const std::string& name) {
  const auto* found = std::ranges::find(kStateNames, name);
  if (found == kStateNames.end()) throw std::runtime_error("an interval has the unknown state " + name);
  return static_cast<SandboxState>(found - kStateNames.begin());
}

Attribution take_payer(Columns& row) {
  Attribution payer{row.text(), row.text()};
  if (const std::string labels = row.text(); !labels.empty()) nlohmann::json::parse(labels).get_to(payer.labels);
  return payer;
}

SandboxDetail& find(std::vector<SandboxDetail>& sandboxes, SandboxId id) {
  const auto found = std::ranges::lower_bound(sandboxes, id, {}, &SandboxDetail::id);
  if (found == sandboxes.end() || found->id != id) throw std::runtime_error("a row belongs to no sandbox");
  return *found;
}

}  // namespace

DetailReader::DetailReader(const SQLite::Database& database)
    : sandboxes_(database, R"sql(
        SELECT id, template, backend, vcpus, memory_bytes, id NOT IN to_roll_up, coalesce(ended_us, created_us)
        FROM sandboxes WHERE id BETWEEN ? AND ? ORDER BY id)sql"),
      intervals_(database, R"sql(
        SELECT sandbox_id, state, start_us, coalesce(start_us + duration_us, max(start_us, ?3)), usd_per_second,
               tenant, tool, labels
        FROM intervals WHERE sandbox_id BETWEEN ?1 AND ?2)sql"),
      runs_(database, R"sql(
        SELECT sandbox_id, finished_us, warm, wait_us, run_us, tenant, tool, labels
        FROM runs WHERE sandbox_id BETWEEN ? AND ?)sql") {}

std::vector<SandboxDetail> DetailReader::read(SandboxId first, SandboxId last, WallTime now) {
  std::vector<SandboxDetail> sandboxes;
  for_each_row(with(sandboxes_, first, last), [&](Columns row) {
    sandboxes.push_back(
        {row.integer(), {row.text(), row.text(), row.real(), row.integer()}, row.integer() != 0, row.time()});
  });
  for_each_row(with(intervals_, first, last, micros(now)), [&](Columns row) {
    SandboxDetail& sandbox = find(sandboxes, row.integer());
    sandbox.intervals.push_back({state_named(row.text()), {row.time(), row.time()}, row.real(), take_payer(row)});
    sandbox.latest = std::max(sandbox.latest, sandbox.intervals.back().period.end);
  });
  for_each_row(with(runs_, first, last), [&](Columns row) {
    SandboxDetail& sandbox = find(sandboxes, row.integer());
    sandbox.run = {row.time(), row.integer() != 0, row.duration(), row.duration(), take_payer(row)};
    sandbox.latest = std::max(sandbox.latest, sandbox.run->finished);
  });
  return sandboxes;
}

std::vector<SandboxDetail> DetailReader::read_block(std::int64_t block) {
  return read(block * kIdsPerBlock, ((block + 1) * kIdsPerBlock) - 1);
}

void Piece::add_to(Usage& usage) const {
  if (interval != nullptr) {
    usage.in(interval->state).time += time;
    usage.in(interval->state).usd += to_seconds(time) * interval->usd_per_second;
    return;
  }
  ++usage.runs;
  if (run->warm) ++usage.warm_runs;
  usage.wait.add(run->wait);
  usage.run.add(run->run);
  usage.latency.add(run->wait + run->run);
}

std::vector<Piece> split(const SandboxDetail& sandbox, Period window,
                         const std::function<Period(WallTime)>& period_of) {
  std::vector<Piece> pieces;
  for (const SandboxDetail::Interval& interval : sandbox.intervals) {
    for (Period rest = overlap(interval.period, window); rest.start < rest.end;) {
      const Period period = period_of(rest.start);
      pieces.push_back({period.start, &interval.payer, &interval, overlap(rest, period).length()});
      rest.start = period.end;
    }
  }
  if (sandbox.run && window.contains(sandbox.run->finished)) {
    pieces.push_back(
        {.period = period_of(sandbox.run->finished).start, .payer = &sandbox.run->payer, .run = &*sandbox.run});
  }
  return pieces;
}

}  // namespace sandfleet
