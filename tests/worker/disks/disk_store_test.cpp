#include "worker/disks/disk_store.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <functional>
#include <future>
#include <thread>

#include "os/error.hpp"
#include "os/files.hpp"
#include "tests/worker/disks/own_mounts.hpp"
#include "worker/disks/loop_mount.hpp"
#include "worker/disks/mkfs.hpp"
#include "worker/disks/space.hpp"

namespace sandfleet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kGiB = 1 << 30;
constexpr std::int64_t kReserve = 32 * kMiB;  // Of a small host.
constexpr const char* kFolder = "host/disks";

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

struct Filled {
  std::int64_t bytes = 0;
  int error = 0;
};

Filled fill(const UniqueFd& file, std::int64_t most_bytes = kGiB) {
  const std::string chunk(64 << 10, 'x');
  Filled filled;
  while (filled.bytes < most_bytes) {
    const ssize_t count = ::write(file.get(), chunk.data(), chunk.size());
    if (count < 0) return {filled.bytes, errno};
    filled.bytes += count;
  }
  return filled;
}

UniqueFd new_file(const Disk& disk, const std::string& name) {
  return open_file(disk.path() + '/' + name, O_WRONLY | O_CREAT, 0644);
}

void sync_disk(const Disk& disk) { checked(::syncfs(open_file(disk.path(), O_RDONLY).get()), "syncfs"); }

// Keeps a disk with one synced file.
std::unique_ptr<Disk> keep_note(DiskStore& store, const std::string& name) {
  auto disk = store.create(10 * kGiB, 1000);
  disk->keep_as(name);
  const UniqueFd file = new_file(*disk, "note");
  write_all(file.get(), "of " + name, "note");
  checked(::fsync(file.get()), "note");
  return disk;
}

std::string note_of(DiskStore& store, const std::string& name) { return read_file(store.open(name)->path() + "/note"); }

std::int64_t host_available() { return space_at("host").available; }

// The store's host is a small ext4 file system of the test's own.
class DiskStoreTest : public OwnMountsTest {
 protected:
  void SetUp() override {
    OwnMountsTest::SetUp();
    if (!is_set_up()) return;
    std::filesystem::create_directory("empty");
    make_disk_image("host.ext4", 256 * kMiB, 100, "empty");
    mount_host();
  }

  void mount_host() { host_.emplace("host.ext4", "host", "ext4", ""); }

  std::optional<LoopMount> host_;
};

TEST_F(DiskStoreTest, GivesAnEmptyFolderOfTheSandboxsUser) {
  DiskStore store(kFolder);
  EXPECT_FALSE(std::filesystem::exists("host/disks/volume.xfs")) << "only the first disk pays for the backing store";
  const auto disk = store.create(10 * kGiB, 200'000);
  EXPECT_TRUE(std::filesystem::is_empty(disk->path()));
  struct stat status{};
  ASSERT_EQ(::stat(disk->path().c_str(), &status), 0);
  EXPECT_EQ(std::tuple(status.st_uid, status.st_gid, status.st_mode), std::tuple(1000U, 1000U, S_IFDIR | 0755U));
  struct statvfs mount{};
  ASSERT_EQ(::statvfs(disk->path().c_str(), &mount), 0);
  EXPECT_EQ(mount.f_flag & (ST_NOSUID | ST_NODEV), ST_NOSUID | ST_NODEV);
}

TEST_F(DiskStoreTest, StopsWritesAtTheCapUntilAFileIsDeleted) {
  DiskStore store(kFolder);
  for (const std::int64_t cap : {kMiB, 24 * kMiB}) {
    auto disk = store.create(cap, 200'000);
    const std::string name = std::to_string(cap);
    disk->keep_as(name);
    for (int round = 0; round < 2; ++round) {
      const Filled filled = fill(new_file(*disk, "large"));
      EXPECT_EQ(filled.error, ENOSPC);
      EXPECT_LE(filled.bytes, cap);
      EXPECT_GE(filled.bytes, cap - 128 * 1024);
      sync_disk(*disk);
      std::filesystem::remove(disk->path() + "/large");
      EXPECT_EQ(fill(new_file(*disk, "large"), cap / 2).error, 0);
      disk.reset();
      disk = store.open(name);
    }
  }
}

TEST_F(DiskStoreTest, HasRoomForEveryCap) {
  DiskStore store(kFolder);
  for (const std::int64_t cap : {kMiB, 100 * kMiB + 1, 512 * kMiB, 10 * kGiB, 1024 * kGiB}) {
    for (const int files : {1, 200'000}) {
      const auto disk = store.create(cap, files);
      struct statvfs status{};
      ASSERT_EQ(::statvfs(disk->path().c_str(), &status), 0);
      EXPECT_GE(space_at(disk->path()).size, cap) << files;
      EXPECT_GE(status.f_ffree, files) << cap;
    }
  }
}

TEST_F(DiskStoreTest, CapsTheNumberOfFiles) {
  DiskStore store(kFolder);
  const auto disk = store.create(16 * kMiB, 100);
  int files = 0;
  while (files < 1000 && ::mknod((disk->path() + '/' + std::to_string(files)).c_str(), S_IFREG, 0) == 0) ++files;
  EXPECT_EQ(errno, ENOSPC);
  EXPECT_GE(files, 100);
  EXPECT_LE(files, 132);
}

TEST_F(DiskStoreTest, RefusesBadRequestsWithTheCause) {
  DiskStore store(kFolder);
  const auto disk = keep_note(store, "one");
  const auto other = store.create(kMiB, 1);
  const struct {
    std::function<void()> call;
    const char* cause;
  } cases[] = {
      {[&] { std::ignore = store.create(kMiB - 1, 1); }, "from 1 MiB to 1 TiB"},
      {[&] { std::ignore = store.create(kMiB, 0); }, "at least 1 file"},
      {[&] { std::ignore = store.open("absent"); }, "no disk is kept as absent"},
      {[&] { std::ignore = store.open("one"); }, "already open"},
      {[&] { store.remove("one"); }, "still open"},
      {[&] { disk->keep_as("two"); }, "already kept as one"},
      {[&] { other->keep_as("one"); }, "another disk"},
      {[&] { other->keep_as("../one"); }, "letters and digits"},
  };
  for (const auto& [call, cause] : cases) EXPECT_THAT(call, ThrowsMessage<std::runtime_error>(HasSubstr(cause)));
  store.remove("absent");
  EXPECT_THAT(kept_disks(kFolder), ElementsAre("one"));
  EXPECT_THAT(kept_disks("absent"), IsEmpty());
}

TEST_F(DiskStoreTest, GivesSpaceBackToTheHost) {
  DiskStore store(kFolder);
  const auto other = store.create(kMiB, 1);
  using Deletion = std::function<void(std::unique_ptr<Disk>&)>;
  const std::pair<const char*, Deletion> cases[] = {
      {"a deleted file",
       [](auto& disk) {
         std::filesystem::remove(disk->path() + "/large");
         sync_disk(*disk);
       }},
      {"a disk that was not kept", [](auto& disk) { disk.reset(); }},
      {"a file deleted just before the disk is closed",
       [](auto& disk) {
         disk->keep_as("closed");
         std::filesystem::remove(disk->path() + "/large");
         disk.reset();
       }},
      {"a removed disk",
       [&](auto& disk) {
         disk->keep_as("removed");
         disk.reset();
         store.remove("removed");
       }},
  };
  for (const auto& [behaviour, deletion] : cases) {
    const std::int64_t before = host_available();
    auto disk = store.create(10 * kGiB, 1000);
    ASSERT_EQ(fill(new_file(*disk, "large"), 32 * kMiB).error, 0);
    sync_disk(*disk);
    EXPECT_LT(host_available(), before - 24 * kMiB) << behaviour;
    deletion(disk);
    EXPECT_TRUE(eventually([&] { return host_available() > before - 4 * kMiB; })) << behaviour;
  }
}

TEST_F(DiskStoreTest, AfterAKillHasTheKeptDisksAndNoOthers) {
  const std::int64_t empty_bytes = host_available();
  const pid_t holder = checked(::fork(), "fork");
  if (holder == 0) {
    checked(::unshare(CLONE_NEWNS), "unshare");
    DiskStore store(kFolder);
    const auto kept = keep_note(store, "kept");
    write_file(kept->path() + "/unsynced", "written");
    const auto warm = store.create(10 * kGiB, 1000);
    fill(new_file(*warm, "large"), 32 * kMiB);
    sync_disk(*warm);
    ::raise(SIGKILL);
  }
  int status = 0;
  ASSERT_EQ(::waitpid(holder, &status, 0), holder);
  ASSERT_EQ(WTERMSIG(status), SIGKILL);
  EXPECT_THAT(kept_disks(kFolder), ElementsAre("kept"));
  {
    DiskStore store(kFolder);
    EXPECT_EQ(read_file(store.open("kept")->path() + "/unsynced"), "written");
    EXPECT_TRUE(eventually([&] { return host_available() > empty_bytes - kBackingLogBytes - 8 * kMiB; }));
    store.remove("kept");
  }
  // The host counts the deleted backing store until its loop device has let go of it.
  EXPECT_TRUE(eventually([&] { return host_available() > empty_bytes - kMiB; }));
}

TEST_F(DiskStoreTest, WaitsForTheLastCloneOfAMount) {
  std::optional<DiskStore> store(kFolder);
  for (const bool is_new_store : {false, true}) {
    const std::string name = is_new_store ? "second" : "first";
    auto disk = keep_note(*store, name);
    UniqueFd clone(checked(::open_tree(AT_FDCWD, disk->path().c_str(), OPEN_TREE_CLONE | O_CLOEXEC), "open_tree"));
    disk.reset();
    if (is_new_store) store.reset();
    auto late = std::async(std::launch::async, [&] {
      if (is_new_store) store.emplace(kFolder);
      return std::filesystem::exists(store->open(name)->path() + "/late");
    });
    EXPECT_EQ(late.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
    EXPECT_EQ(::mkdirat(clone.get(), "late", 0755), 0);
    clone.reset();
    EXPECT_TRUE(late.get());
  }
}

TEST_F(DiskStoreTest, KeepsSyncedFilesThroughAPowerCut) {
  {
    DiskStore store(kFolder);
    const auto disk = keep_note(store, "kept");
    const auto untouched = store.create(kMiB, 1);
    untouched->keep_as("untouched");
    fill(new_file(*disk, "unsynced"), kMiB);
    // EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH: the host loses all that it has not synced.
    const std::uint32_t without_flush = 2;
    ASSERT_EQ(::ioctl(open_file("host", O_RDONLY).get(), _IOR('X', 125, std::uint32_t), &without_flush), 0);
  }
  host_.reset();
  mount_host();
  DiskStore store(kFolder);
  EXPECT_EQ(note_of(store, "kept"), "of kept");
  EXPECT_TRUE(std::filesystem::is_empty(store.open("untouched")->path()));
}

TEST_F(DiskStoreTest, CopyOnALargerHostWorksBesideTheOriginal) {
  {
    DiskStore store(kFolder);
    keep_note(store, "kept");
  }
  make_disk_image("large.ext4", 8 * kGiB, 100, "empty");
  const LoopMount large("large.ext4", "large", "ext4", "");
  ASSERT_EQ(std::system("cp -r host/disks large/copy"), 0);  // NOLINT(concurrency-mt-unsafe,cert-env33-c)
  DiskStore original(kFolder);
  DiskStore copy("large/copy");
  EXPECT_EQ(note_of(original, "kept"), "of kept");
  EXPECT_EQ(note_of(copy, "kept"), "of kept");
  EXPECT_GT(space_at("large/copy/mounts/volume").available, 7 * kGiB);
}

TEST_F(DiskStoreTest, OnAFullHostAProgramGetsEnospcAndCanGoOn) {
  DiskStore store(kFolder);
  const auto disk = keep_note(store, "kept");
  EXPECT_EQ(store.shortage(), std::nullopt);
  const Filled filled = fill(new_file(*disk, "large"));
  EXPECT_EQ(filled.error, ENOSPC);
  EXPECT_GT(filled.bytes, 100 * kMiB);
  sync_disk(*disk);
  EXPECT_GE(host_available(), kReserve);
  EXPECT_THAT(store.shortage(), testing::Optional(HasSubstr("nearly full")));
  EXPECT_NE(store.create(kMiB, 1), nullptr);

  std::filesystem::remove(disk->path() + "/large");
  sync_disk(*disk);
  EXPECT_TRUE(eventually([&] { return !store.shortage(); }));
  EXPECT_TRUE(eventually([&] { return fill(new_file(*disk, "large"), 16 * kMiB).error == 0; }));
  sync_disk(*disk);
}

// Writing straight into the backing store stands for disks that have all passed the guard between two of its checks.
TEST_F(DiskStoreTest, FullBackingStoreLeavesTheHostItsReserveAndLosesNoSyncedFile) {
  DiskStore store(kFolder);
  {
    const auto disk = keep_note(store, "kept");
    const UniqueFd late = new_file(*disk, "late");
    ASSERT_EQ(::fallocate(late.get(), 0, 0, 16 * kMiB), 0);
    // These are only in the journal, so the next mount needs space for them.
    for (int number = 0; number < 200; ++number)
      std::filesystem::create_directory(disk->path() + '/' + std::to_string(number));
    checked(::fsync(open_file(disk->path(), O_RDONLY).get()), "fsync");

    const UniqueFd rush = open_file("host/disks/mounts/volume/rush", O_WRONLY | O_CREAT, 0600);
    EXPECT_EQ(fill(rush).error, ENOSPC);
    EXPECT_EQ(::fsync(rush.get()), 0);
    fill(late, 16 * kMiB);
    EXPECT_LT(::fsync(late.get()), 0);
  }
  EXPECT_GE(host_available(), kReserve - kMiB);
  const auto disk = store.open("kept");
  EXPECT_EQ(read_file(disk->path() + "/note"), "of kept");
  EXPECT_TRUE(std::filesystem::is_empty(disk->path() + "/199"));
  EXPECT_TRUE(std::filesystem::remove(disk->path() + "/late"));
  EXPECT_GE(host_available(), kReserve / 2);
}

TEST_F(DiskStoreTest, HostFilledByAnotherProgramLosesNoSyncedFile) {
  {
    DiskStore store(kFolder);
    const auto disk = keep_note(store, "kept");
    const UniqueFd late = new_file(*disk, "late");
    ASSERT_EQ(::fallocate(late.get(), 0, 0, 16 * kMiB), 0);
    EXPECT_EQ(fill(open_file("host/other", O_WRONLY | O_CREAT, 0600)).error, ENOSPC);
    EXPECT_THAT([&] { std::ignore = store.create(kMiB, 1); },
                ThrowsMessage<std::system_error>(HasSubstr("nearly full")));
    EXPECT_TRUE(eventually([&] { return space_at(disk->path()).available == 0; }));
    fill(late, 16 * kMiB);
    EXPECT_LT(::fsync(late.get()), 0);
    std::filesystem::remove("host/other");
  }
  DiskStore store(kFolder);
  EXPECT_EQ(note_of(store, "kept"), "of kept");
}

TEST_F(DiskStoreTest, ServesSeveralThreadsAtOnce) {
  DiskStore store(kFolder);
  std::vector<std::future<std::string>> notes;
  for (const char* name : {"a", "b", "c", "d"}) {
    notes.push_back(std::async(std::launch::async, [&store, name] {
      keep_note(store, name);
      return note_of(store, name);
    }));
  }
  std::string all;
  for (auto& note : notes) all += note.get();
  EXPECT_EQ(all, "of aof bof cof d");
}

}  // namespace
}  // namespace sandfleet
