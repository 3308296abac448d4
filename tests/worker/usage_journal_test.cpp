#include "worker/usage_journal.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <optional>

#include "os/files.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/property.hpp"
#include "tests/support/temp_folder.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Pair;

class UsageJournals : public testing::Test {
 protected:
  // Closing a journal writes nothing, so to the file this is the same as a kill. The file's time comes from the
  // system's clock, so it is set here to the last heartbeat by the test's.
  void restart(Duration last_beat) {
    journal_.reset();
    const std::chrono::seconds time = std::chrono::floor<std::chrono::seconds>((start_ + last_beat).time_since_epoch());
    const std::array times{timespec{time.count(), 0}, timespec{time.count(), 0}};
    checked(::utimensat(AT_FDCWD, path_.c_str(), times.data(), 0), path_);
    journal_.emplace(clock_, path_);
  }

  // Each id with its end, counted from the test's start.
  [[nodiscard]] std::vector<std::pair<SandboxId, Duration>> ends() const {
    std::vector<std::pair<SandboxId, Duration>> all;
    for (const auto& [id, at] : journal_->ends()) all.emplace_back(id, at - start_);
    return all;
  }

  TempFolder folder_;
  std::string path_ = folder_.file("usage");
  ManualClock clock_{[] {}};
  WallTime start_ = clock_.wall_time();
  std::optional<UsageJournal> journal_{std::in_place, clock_, path_};
};

TEST_F(UsageJournals, CountEachEndOnceAndKeepItUntilItIsAcknowledged) {
  journal_->note_begin(1);
  journal_->note_begin(2);
  clock_.advance(1s);
  journal_->note_end(1);
  clock_.advance(1s);
  journal_->note_end(1);
  journal_->note_end(2);
  journal_->note_end(3);
  EXPECT_THAT(ends(), ElementsAre(Pair(1, 1s), Pair(2, 2s)));
  journal_->forget_ends_before(start_ + 2s);
  EXPECT_THAT(ends(), ElementsAre(Pair(2, 2s)));
}

TEST_F(UsageJournals, EndAKilledWorkersSandboxesAtItsLastHeartbeatOnce) {
  journal_->note_begin(1);
  journal_->note_begin(2);
  clock_.advance(1s);
  journal_->note_end(1);
  clock_.advance(5s);
  journal_->note_begin(3);
  clock_.advance(1h);
  restart(/*last_beat=*/5s);
  EXPECT_THAT(ends(), ElementsAre(Pair(1, 1s), Pair(2, 5s), Pair(3, 6s)));
  restart(/*last_beat=*/2h);
  EXPECT_THAT(ends(), ElementsAre(Pair(1, 1s), Pair(2, 5s), Pair(3, 6s)));
}

TEST_F(UsageJournals, BeatOnlyWhileASandboxRuns) {
  const auto has_beaten = [this] {
    const auto long_ago = std::filesystem::file_time_type::clock::now() - 24h;
    std::filesystem::last_write_time(path_, long_ago);
    clock_.advance(1s);
    return std::filesystem::last_write_time(path_) > long_ago + 1h;
  };
  EXPECT_FALSE(has_beaten());
  journal_->note_begin(1);
  EXPECT_TRUE(has_beaten());
  journal_->note_end(1);
  EXPECT_FALSE(has_beaten());
}

TEST_F(UsageJournals, LeaveOutALastLineThatIsTornAnywhere) {
  journal_->note_begin(1);
  const std::size_t first_line_bytes = read_file(path_).size();
  clock_.advance(9s);
  journal_->note_end(1);
  const std::string whole = read_file(path_);
  for (std::size_t size = first_line_bytes; size < whole.size(); ++size) {
    write_file(path_, whole.substr(0, size));
    restart(/*last_beat=*/8s);
    EXPECT_THAT(ends(), ElementsAre(Pair(1, 8s))) << size;
    restart(/*last_beat=*/1h);
    EXPECT_THAT(ends(), ElementsAre(Pair(1, 8s))) << size;
  }
}

TEST_F(UsageJournals, ShrinkToWhatIsStillNeeded) {
  journal_->note_begin(1);
  for (SandboxId id = 10; id < 20'000; ++id) {
    journal_->note_begin(id);
    journal_->note_end(id);
  }
  clock_.advance(1s);
  journal_->note_begin(2);
  journal_->note_end(2);
  journal_->forget_ends_before(start_ + 1s);
  EXPECT_LT(std::filesystem::file_size(path_), 100);

  journal_->note_begin(3);
  restart(/*last_beat=*/7s);
  EXPECT_THAT(ends(), ElementsAre(Pair(2, 1s), Pair(1, 7s), Pair(3, 7s)));
}

RC_GTEST_FIXTURE_PROP(UsageJournals, WorkOnAfterAnyBytes, ()) {
  write_file(path_, draw_bytes());
  restart(/*last_beat=*/0s);
  journal_->note_begin(7);
  clock_.advance(1s);
  journal_->note_end(7);
  restart(/*last_beat=*/5s);
  RC_ASSERT(testing::Value(ends(), ElementsAre(Pair(7, 1s))));
}

}  // namespace
}  // namespace sandfleet::test
