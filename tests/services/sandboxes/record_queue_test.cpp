#include "services/sandboxes/record_queue.hpp"

#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <boost/asio/io_context.hpp>
#include <filesystem>

#include "tests/support/ledger_file.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/pending.hpp"

namespace sandfleet::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class RecordQueues : public testing::Test {
 protected:
  RecordQueues() { spdlog::set_level(spdlog::level::off); }

  void put(const std::string& id, const std::string& handle) { queue_.put({.identity = {id}, .handle = handle}); }

  OrRefusal<bool> commit() {
    const Pending committed(loop_.get_executor(), catching_refusal(completion_of(queue_.commit())));
    clock_.advance({});
    return committed.get();
  }

  // Each id and handle, as the next daemon would read them.
  std::vector<std::string> stored() {
    std::vector<std::string> all;
    for (const SandboxRecord& record : RecordQueue(loop_.get_executor(), clock_, file_.path()).read_all().sandboxes)
      all.push_back(record.identity.id + " " + record.handle);
    return all;
  }

  asio::io_context loop_;
  ManualClock clock_{[this] {
    loop_.restart();
    loop_.run();
  }};
  LedgerFile file_;
  RecordQueue queue_{loop_.get_executor(), clock_, file_.path()};
};

TEST_F(RecordQueues, StoreTheLastChangeOfEachSandboxForTheOwnerAlone) {
  put("a", "old");
  put("b", "old");
  ASSERT_TRUE(commit());
  put("a", "newer");
  put("a", "newest");
  queue_.erase(SandboxRecord{.identity = {.id = "b"}});
  ASSERT_TRUE(commit());
  EXPECT_THAT(stored(), ElementsAre("a newest"));
  using std::filesystem::perms;
  for (const char* ending : {"", "-wal"})
    EXPECT_EQ(std::filesystem::status(file_.path() + ending).permissions(), perms::owner_read | perms::owner_write);
}

TEST_F(RecordQueues, RefuseACommitThatFailsAndTryItAgainByThemselves) {
  file_.execute("CREATE TRIGGER no_room BEFORE INSERT ON sandboxes BEGIN SELECT raise(FAIL, 'no room'); END");
  put("a", "old");
  put("b", "old");
  EXPECT_THAT(commit().error().detail, HasSubstr("no room"));
  put("a", "new");
  EXPECT_EQ(commit().error().code, RefusalCode::ledger_unavailable);
  file_.execute("DROP TRIGGER no_room");
  clock_.advance(std::chrono::seconds(1));
  EXPECT_THAT(stored(), ElementsAre("a new", "b old"));
}

TEST_F(RecordQueues, AddSnapshotsToAFileFromBeforeThem) {
  put("a", "old");
  ASSERT_TRUE(commit());
  file_.execute("DROP TABLE snapshots; DROP TABLE volumes; PRAGMA user_version = 1");
  EXPECT_TRUE(read_records(file_.path()).snapshots.empty());
  EXPECT_THAT(stored(), ElementsAre("a old"));
  queue_.put(SnapshotRecord{.id = "a", .env = {{"KEPT", "1"}}});
  ASSERT_TRUE(commit());
  EXPECT_EQ(read_records(file_.path()).snapshots.at(0).env.at("KEPT"), "1");
  EXPECT_THAT(stored(), ElementsAre("a old"));
}

TEST_F(RecordQueues, NameTheFileIfItCannotBeRead) {
  file_.execute("INSERT INTO sandboxes VALUES ('a', x'ff')");
  EXPECT_THAT([this] { stored(); }, ThrowsMessage<std::runtime_error>(HasSubstr(file_.path())));
  file_.execute("PRAGMA user_version = 99");
  EXPECT_THAT([this] { stored(); }, ThrowsMessage<std::runtime_error>(HasSubstr("from a later sandfleet")));
}

}  // namespace
}  // namespace sandfleet::test
