#include "worker/bases/launch.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <string_view>

#include "os/argument_list.hpp"
#include "os/error.hpp"
#include "worker/bases/idmapped_mounts.hpp"

namespace sandfleet {
namespace {

// After a fork in a threaded program, only async-signal-safe calls may be made.
void must(long result, std::string_view step) {
  if (result >= 0) return;
  for (const std::string_view text : {step, {": "}, {::strerrordesc_np(errno)}}) {
    if (::write(STDERR_FILENO, text.data(), text.size()) < 0) break;
  }
  ::_exit(126);
}

// Exposed folders are mounted under this path, which every host has and bubblewrap does not need.
constexpr std::string_view kStage = "/sys/";

// The new namespace starts with copies of the disks' mounts. The kernel detaches each copy when the worker removes that
// disk's mount point.
void stage_folders(const std::vector<UniqueFd>& folders) {
  must(::unshare(CLONE_NEWNS), "making a mount namespace for the template's folders");
  must(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keeping mounts from the host");
  must(::mount("tmpfs", "/sys", "tmpfs", 0, "mode=755"), "mounting a tmpfs");
  for (std::size_t index = 0; index < folders.size(); ++index) {
    std::array<char, 32> place{};
    std::to_chars(std::ranges::copy(kStage, place.data()).out, &place.back(), index);
    must(::mkdir(place.data(), 0755), "mkdir");
    must(::move_mount(folders[index].get(), "", AT_FDCWD, place.data(), MOVE_MOUNT_F_EMPTY_PATH),
         "mounting a folder of the template");
  }
}

// Executes the first of `programs` that can be executed.
[[noreturn]] void become(const LaunchSpec& spec, const std::vector<std::string>& programs, char* const* argv,
                         char* const* environment) {
  const int count = static_cast<int>(spec.descriptors.size());
  for (int fd = 0; fd < count; ++fd) must(::dup2(spec.descriptors[fd].get(), fd), "dup2");
  for (const UniqueFd& file : spec.cgroup_files) must(::write(file.get(), "0", 1), "joining a cgroup");
  ::umask(022);
  if (!spec.exposed.empty()) stage_folders(spec.exposed);
  must(::chdir("/"), "chdir");
  if (spec.enclosure) must(spec.enclosure->enter_root(), "entering the template's root");

  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  must(::setsid(), "setsid");  // A terminal's Ctrl-C is for the daemon, which drains first.
  // A worker under a debugger or `setarch -R` would pass on a fixed address layout to every tenant's programs.
  constexpr unsigned long kAskOnly = 0xffffffff;
  const int persona = ::personality(kAskOnly);
  if (persona > 0 && (persona & ADDR_NO_RANDOMIZE) != 0)
    must(::personality(static_cast<unsigned long>(persona & ~ADDR_NO_RANDOMIZE)), "turning on address randomization");
  if (spec.enclosure) {
    must(spec.enclosure->confine(), "confining the base");
  } else if (spec.user.uid != ::geteuid()) {
    must(become_user(spec.user), "changing to backends.local.sandbox_uid");
  }
  must(::close_range(count, ~0U, 0), "close_range, which needs Linux 5.11");
  for (const std::string& program : programs) ::execve(program.c_str(), argv, environment);
  must(-1, argv[0]);
  ::_exit(126);
}

}  // namespace

std::string LaunchSpec::expose(const TemplateFolder& folder) {
  if (user.uid == ::geteuid()) return folder.path;
  return expose(clone_mount(folder.file.get(), folder.path));
}

std::string LaunchSpec::expose(UniqueFd detached_mount) {
  exposed.push_back(std::move(detached_mount));
  return std::string(kStage) + std::to_string(exposed.size() - 1);
}

UniqueFd launch(LaunchSpec spec) {
  // Move the descriptors above the numbers that the child assigns with dup2, so that none is overwritten.
  const int count = static_cast<int>(spec.descriptors.size());
  const auto move_up = [count](UniqueFd& fd) { fd.reset(checked(::fcntl(fd.get(), F_DUPFD_CLOEXEC, count), "fcntl")); };
  for (auto* list : {&spec.descriptors, &spec.cgroup_files, &spec.exposed}) std::ranges::for_each(*list, move_up);
  if (spec.enclosure) {
    move_up(spec.enclosure->root);
    move_up(spec.enclosure->user_namespace);
    for (Enclosure::Mount& mount : spec.enclosure->mounts) move_up(mount.detached);
  }
  const std::vector<char*> argv = pointers_to(spec.argv);
  const std::vector<char*> environment = pointers_to(spec.environment);
  std::vector<std::string> programs;
  programs.reserve(spec.search_path.size());
  for (const std::string& folder : spec.search_path) programs.push_back(folder + "/" + spec.argv.front());
  if (spec.argv.front().find('/') != std::string::npos) programs = {spec.argv.front()};

  constexpr long kOwnNamespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
  const long pid =
      checked(spec.enclosure ? ::syscall(SYS_clone, kOwnNamespaces | SIGCHLD, 0, 0, 0, 0) : ::fork(), "fork");
  if (pid == 0) become(spec, programs, argv.data(), environment.data());
  spec.descriptors.clear();  // Closing these first leaves a descriptor free for the pidfd.
  return UniqueFd(static_cast<int>(checked(::syscall(SYS_pidfd_open, pid, 0), "pidfd_open")));
}

}  // namespace sandfleet
