#include "worker/disks/saved_folder.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "tests/worker/disks/own_mounts.hpp"

namespace sandfleet {
namespace {

constexpr const char* kHideAndStop = R"(
import ctypes, os, signal
PR_SET_DUMPABLE = 4
ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
os.kill(os.getpid(), signal.SIGSTOP))";

// An undumpable process in a user namespace, with a tmpfs as its current directory: a sandbox's PID 1, as far as
// SandboxFolder can tell. It ends with this object.
class StandInSandbox {
 public:
  explicit StandInSandbox(uid_t host_id, const std::string& limits = "size=64m") : folder_(std::to_string(host_id)) {
    std::filesystem::create_directory(folder_);
    const std::string options = limits + ",mode=755,uid=" + folder_ + ",gid=" + folder_;
    checked(::mount("tmpfs", folder_.c_str(), "tmpfs", 0, options.c_str()), "mount");
    const pid_t pid = checked(::fork(), "fork");
    if (pid == 0) {
      if (::chdir(folder_.c_str()) < 0 || ::setuid(host_id) < 0 || ::unshare(CLONE_NEWUSER) < 0) ::_exit(1);
      ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
      // Only an exec makes the process's memory belong to the new namespace, whose owner may then inspect it.
      ::execl("/usr/bin/python3", "python3", "-ISc", kHideAndStop, nullptr);
      ::_exit(1);
    }
    pidfd_.reset(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
    ::waitpid(pid, nullptr, WUNTRACED);
    const std::string process = "/proc/" + std::to_string(pid);
    write_file(process + "/setgroups", "deny");
    for (const char* map : {"/uid_map", "/gid_map"}) write_file(process + map, "1000 " + folder_ + " 1");
  }
  StandInSandbox(const StandInSandbox&) = delete;
  ~StandInSandbox() { kill(); }

  [[nodiscard]] int pidfd() const { return pidfd_.get(); }
  [[nodiscard]] const std::string& folder() const { return folder_; }

  void kill() const {
    kill_through_pidfd(pidfd());
    siginfo_t exit{};
    ::waitid(P_PIDFD, pidfd(), &exit, WEXITED);
    ::umount2(folder_.c_str(), MNT_DETACH);
  }

  // Runs a shell script in the work folder, as the host's user that the sandbox's user is.
  [[nodiscard]] std::string output(const std::string& script) const {
    write_file("script", script);
    const std::string command = "cd " + folder_ + " && setpriv --clear-groups --reuid " + folder_ + " --regid " +
                                folder_ + " bash -e ../script >../output";
    EXPECT_EQ(std::system(command.c_str()), 0) << script;  // NOLINT(concurrency-mt-unsafe,cert-env33-c)
    return read_file("output");
  }

  void run(const std::string& script) const { EXPECT_EQ(output(script), ""); }

 private:
  std::string folder_;
  UniqueFd pidfd_;
};

using SandboxFolderTest = OwnMountsTest;

auto throws_with(const char* cause) { return testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(cause)); }

TEST_F(SandboxFolderTest, RestoresEveryKindOfFileForAnotherHostUserAfterTheSandboxHasDied) {
  const StandInSandbox first(70'001);
  first.run(R"(
    mkdir -p a/b closed; echo text > a/b/file; ln a/b/file a/second; ln a/second third; echo x > $'caf\xe9\n'
    ln -s /etc/passwd link; ln -P link a/link; mkfifo pipe; echo secret > closed/file; : > empty
    truncate -s 1T sparse; echo middle | dd of=sparse bs=1G seek=5 conv=notrunc status=none; seq 1000000 > large
    chmod 4751 large; chmod 0 closed/file closed; chmod 555 a/b; chmod 750 .
    touch -h -d '2001-02-03 04:05:06.789' a a/b/file link pipe)");
  const std::string describe = R"(
    find . -name closed -prune -printf '%p %M %T@\n' -o -type d -printf '%p %M %T@\n' \
      -o ! -type s -printf '%p %M %T@ %n %s %b %l\n' | sort
    cksum large third caf*; dd if=sparse bs=7 iflag=skip_bytes skip=5G count=1 status=none)";
  ASSERT_EQ(::mknod((first.folder() + "/socket").c_str(), S_IFSOCK | 0600, 0), 0);
  const std::string before = first.output(describe);
  const SandboxFolder folder(first.pidfd());
  first.kill();
  folder.save("archive");

  const StandInSandbox second(70'002);
  second.run("mkdir -p old/a; echo old > old/a/file; chmod 0 old; ln -s /etc large");
  SandboxFolder(second.pidfd()).restore("archive", {});
  EXPECT_EQ(second.output(describe), before);
  EXPECT_EQ(second.output("chmod 700 closed; stat -c %a closed/file; chmod 600 closed/file; cat closed/file; "
                          "find . -type s -o ! -uid 70002 -o ! -gid 70002"),
            "0\nsecret\n");
  EXPECT_THAT([&] { SandboxFolder{first.pidfd()}; }, throws_with("No such process"));
}

TEST_F(SandboxFolderTest, RestoresADeepTreeThatIsAtItsCapInFiles) {
  constexpr int kDepth = 10'000;
  const std::string name(200, 'd');
  const std::string limits = "size=1m,nr_inodes=" + std::to_string(kDepth + 3);
  const auto bottom_of = [&](const StandInSandbox& sandbox, bool is_new) {
    UniqueFd folder = open_file(sandbox.folder(), O_PATH);
    for (int level = 0; level < kDepth; ++level) {
      if (is_new) checked(::mkdirat(folder.get(), name.c_str(), 0755), "mkdir");
      if (is_new) checked(::fchownat(folder.get(), name.c_str(), 70'001, 70'001, 0), "chown");
      folder.reset(checked(::openat(folder.get(), name.c_str(), O_PATH | O_CLOEXEC), "open"));
    }
    return folder;
  };
  const StandInSandbox first(70'001, limits);
  first.run("echo linked > top");
  ASSERT_EQ(::linkat(AT_FDCWD, "70001/top", bottom_of(first, /*is_new=*/true).get(), "bottom", 0), 0);
  SandboxFolder(first.pidfd()).save("archive");
  EXPECT_LT(std::filesystem::file_size("archive"), kDepth * 400);

  const StandInSandbox second(70'002, limits);
  SandboxFolder(second.pidfd()).restore("archive", {});
  struct stat status{};
  ASSERT_EQ(::fstatat(bottom_of(second, /*is_new=*/false).get(), "bottom", &status, 0), 0);
  EXPECT_EQ(second.output("stat -c %i top; cat top"), std::to_string(status.st_ino) + "\nlinked\n");
}

TEST_F(SandboxFolderTest, WorksWithoutRoot) {
  const StandInSandbox sandbox(70'001);
  sandbox.run("echo saved > file; chmod 0 file");
  const auto round_trip = [&] {
    checked(::setgroups(0, nullptr), "setgroups");
    checked(::setgid(70'001), "setgid");
    checked(::setuid(70'001), "setuid");
    const SandboxFolder folder(sandbox.pidfd());
    folder.save("archive");
    std::filesystem::rename("70001/file", "70001/moved");
    folder.restore("archive", {});
    ::_exit(0);
  };
  EXPECT_EXIT(round_trip(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(sandbox.output("ls; chmod 600 file; cat file"), "file\nsaved\n");
}

TEST_F(SandboxFolderTest, HasNoRightsToTheHostsFilesAndKeepsTheOldArchiveWhenItFails) {
  const StandInSandbox sandbox(70'001);
  const SandboxFolder folder(sandbox.pidfd());
  folder.save("archive");
  const std::string old = read_file("archive");
  write_file("70001/of-root", "secret", 0600);
  EXPECT_THAT([&] { folder.save("archive"); }, throws_with("opening a file: Permission denied"));
  EXPECT_EQ(read_file("archive"), old);
  EXPECT_FALSE(std::filesystem::exists("archive.new"));
}

TEST_F(SandboxFolderTest, SaysWhyFilesDoNotFitOrAnArchiveIsBad) {
  const StandInSandbox sandbox(70'001);
  sandbox.run("head -c 12M /dev/zero > large");
  const SandboxFolder folder(sandbox.pidfd());
  std::filesystem::create_directory("small");
  ASSERT_EQ(::mount("tmpfs", "small", "tmpfs", 0, "size=40m"), 0);
  EXPECT_THAT([&] { folder.save("small/archive"); }, throws_with("the host's disk is nearly full"));

  folder.save("archive");
  const StandInSandbox small(70'002, "size=1m");
  EXPECT_THAT([&] { SandboxFolder(small.pidfd()).restore("archive", {}); }, throws_with("No space left"));
  std::filesystem::resize_file("archive", 1000);
  EXPECT_THAT([&] { folder.restore("archive", {}); }, throws_with("the archive is damaged"));
}

TEST_F(SandboxFolderTest, JoinsTheCgroupsOrRestoresNothing) {
  const StandInSandbox sandbox(70'001);
  const SandboxFolder folder(sandbox.pidfd());
  folder.save("archive");
  sandbox.run(": > later");
  const UniqueFd refusing = open_file("/dev/full", O_WRONLY);
  EXPECT_THAT([&] { folder.restore("archive", {&refusing, 1}); }, throws_with("joining the sandbox's cgroup"));
  EXPECT_EQ(sandbox.output("ls"), "later\n");
  const UniqueFd tasks = open_file("tasks", O_WRONLY | O_CREAT, 0600);
  folder.restore("archive", {&tasks, 1});
  EXPECT_EQ(read_file("tasks") + sandbox.output("ls"), "0");
}

}  // namespace
}  // namespace sandfleet
