#include "store/ledger.hpp"

#include <gmock/gmock.h>

#include <future>

#include "store/ledger_writer.hpp"
#include "tests/support/ledger_file.hpp"

namespace sandfleet::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

WallTime at(int micros) { return WallTime(Duration(micros)); }

// A sandbox whose first interval is open.
LedgerBatch opening(SandboxId id, int micros) {
  return {.sandboxes = {{.id = id, .created = at(micros)}}, .intervals = {{.sandbox = id, .start = at(micros)}}};
}

LedgerBatch closing(SandboxId id, int start_micros, int end_micros) {
  return {.intervals = {{.sandbox = id, .start = at(start_micros), .duration = Duration(end_micros - start_micros)}},
          .ends = {{id, at(end_micros), "used"}}};
}

std::optional<std::string> commit(LedgerWriter& writer, LedgerBatch batch) {
  const auto outcome = std::make_shared<std::promise<std::optional<std::string>>>();
  auto future = outcome->get_future();
  writer.submit(std::move(batch), [outcome](const std::optional<std::string>& cause) { outcome->set_value(cause); });
  return future.get();
}

class Ledgers : public testing::Test {
 protected:
  // Closing a Ledger writes nothing, so to the file this is the same as a kill.
  void restart(int micros) { ledger_.emplace(LedgerSettings{.path = file_.path()}, at(micros)); }

  void SetUp() override { restart(0); }

  [[nodiscard]] std::vector<std::string> lives() const {
    return file_.rows(
        "SELECT id, duration_us, ended_us, end_reason FROM sandboxes JOIN intervals ON sandbox_id = id ORDER BY id");
  }

  LedgerFile file_;
  std::optional<Ledger> ledger_;
};

TEST_F(Ledgers, CloseWhatAKilledDaemonLeftOpenAtItsLastHeartbeat) {
  ledger_->write(opening(1, 10));
  ledger_->write(closing(1, 10, 30));
  ledger_->write(opening(2, 40));
  ledger_->write({.heartbeat = at(100)});
  ledger_->write(opening(3, 120));
  restart(5000);
  EXPECT_THAT(lives(), ElementsAre("1|20|30|used", "2|60|100|daemon_killed", "3|0|120|daemon_killed"));
  EXPECT_EQ(ledger_->first_free_sandbox_id(), 4);
}

TEST_F(Ledgers, CloseEachSandboxAtTheHeartbeatOfItsOwnDaemon) {
  ledger_->write(opening(1, 10));
  ledger_->write({.heartbeat = at(100)});
  restart(1000);
  ledger_->write(opening(2, 1010));
  ledger_->write({.heartbeat = at(1500)});
  restart(9000);
  EXPECT_THAT(lives(), ElementsAre("1|90|100|daemon_killed", "2|490|1500|daemon_killed"));
}

TEST_F(Ledgers, WriteABatchWholeOrNotAtAll) {
  LedgerBatch batch = opening(1, 10);
  batch.runs = {{.id = "twice", .sandbox = 1}, {.id = "twice", .sandbox = 1}};
  EXPECT_THROW(ledger_->write(batch), std::runtime_error);
  EXPECT_THAT(lives(), IsEmpty());

  batch.runs.pop_back();
  ledger_->write(batch);
  EXPECT_THAT(file_.rows("SELECT id, exit_code, tenant FROM runs"), ElementsAre("twice|null|null"));
}

TEST_F(Ledgers, WriterRetriesFailedBatchesInOrderAndOnce) {
  LedgerWriter writer(*ledger_);
  file_.break_writes();
  EXPECT_EQ(commit(writer, opening(1, 10)), LedgerFile::kFault);
  EXPECT_EQ(commit(writer, {.runs = {{.id = "a", .sandbox = 1}}, .heartbeat = at(20)}), LedgerFile::kFault);
  EXPECT_THAT(lives(), IsEmpty());

  file_.repair();
  EXPECT_EQ(commit(writer, closing(1, 10, 30)), std::nullopt);
  EXPECT_EQ(commit(writer, {}), std::nullopt);
  EXPECT_THAT(lives(), ElementsAre("1|20|30|used"));
  EXPECT_THAT(file_.rows("SELECT runs.id, heartbeat_us FROM runs, sessions"), ElementsAre("a|20"));
}

TEST_F(Ledgers, WriterCommitsWhatWasSubmittedBeforeItStops) {
  int committed = 0;
  {
    LedgerWriter writer(*ledger_);
    for (int id = 1; id <= 100; ++id) {
      writer.submit(opening(id, 0), [&committed](const std::optional<std::string>& cause) { committed += !cause; });
    }
  }
  EXPECT_EQ(committed, 100);
  EXPECT_EQ(lives().size(), 100U);
}

}  // namespace
}  // namespace sandfleet::test
