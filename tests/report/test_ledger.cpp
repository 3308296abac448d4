#include "tests/report/test_ledger.hpp"

#include <algorithm>

namespace sandfleet::test {

WallTime at(const std::string& time) {
  if (const auto period = Calendar().parse(time)) return period->start;
  throw std::invalid_argument(time);
}

void TestLedger::start_daemon(WallTime now, LedgerSettings settings, const Survivors& survivors) {
  settings.path = file.path();
  ledger_.reset();
  ledger_ = std::make_unique<Ledger>(settings, now, survivors);
  next_id_ = ledger_->first_free_sandbox_id();
}

void TestLedger::record(const SandboxLife& life) {
  const SandboxId id = next_id_++;
  const WallTime leased = life.start + life.idle;
  LedgerBatch batch{.sandboxes = {{id, life.template_name, life.backend, 0.5, 256 << 20, Duration(1), life.start}},
                    .intervals = {{id, 0, SandboxState::idle, life.start, life.idle, life.usd_per_second / 10},
                                  {id, 1, SandboxState::busy, leased, life.busy, life.usd_per_second, life.payer}}};
  if (life.busy) {
    batch.ends = {{id, leased + *life.busy, "used"}};
    batch.runs = {{.sandbox = id,
                   .payer = life.payer,
                   .warm = life.idle > Duration(0),
                   .finished = leased + *life.busy,
                   .run = *life.busy}};
  }
  ledger_->write(batch);
}

void TestLedger::beat(WallTime now) { ledger_->write({.heartbeat = now}); }

void TestLedger::maintain(WallTime now) {
  beat(now);
  while (ledger_->maintain([] { return false; })) {
  }
}

SpendReport TestLedger::report(const SpendRequest& request, std::optional<WallTime> live_until) const {
  const LedgerSnapshot snapshot(file.path(), live_until);
  const SpendQuery query = parse_spend_request(request, Calendar(), live_until.value_or(WallTime()), 2000);
  return add_up({&snapshot, 1}, query, built_in_catalogue());
}

const Spend& group_of(const SpendReport& report, const std::vector<std::string>& values) {
  for (const auto& [key, spend] : report.groups) {
    if (std::ranges::equal(key.values, values, {}, [](const auto& value) { return value.value_or(""); })) return spend;
  }
  throw std::out_of_range("there is no such group");
}

}  // namespace sandfleet::test
