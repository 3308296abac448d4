#include "worker/volumes/file_server.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "backends/channel/payload.hpp"
#include "backends/channel/syscall_filters.hpp"
#include "guest/layout.hpp"
#include "guest/supervisor_badge.hpp"
#include "os/files.hpp"
#include "worker/bases/host_ids.hpp"

namespace sandfleet {
namespace {

// A client may do anything to its volume's files, whoever owns them.
constexpr std::array kCapabilities{CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID};

int guest_program() {
  static const UniqueFd program =
      memory_file(std::ranges::find(guest_payload(), std::string_view(layout::kGuest), &PayloadFile::path)->bytes);
  return program.get();
}

// The functions below run in the forked child.

// New files belong to the usual user of a sandbox, who can then change them. The capabilities last through the exec.
void take_rights(int user_namespace) {
  exit_if_failed(::setns(user_namespace, CLONE_NEWUSER));
  exit_if_failed(::prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0));
  exit_if_failed(become_user({layout::kUserId, layout::kUserId}));
  std::uint32_t mask = 0;
  for (const int capability : kCapabilities) mask |= CAP_TO_MASK(capability);
  OwnCapabilities own;
  own.sets = {{{.effective = mask, .permitted = mask, .inheritable = mask}}};
  exit_if_failed(own.apply() ? 0 : -1);
  for (const int capability : kCapabilities)
    exit_if_failed(::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0));
  exit_if_failed(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

void load_filter(const std::string& filter) {
  const sock_fprog program{static_cast<unsigned short>(filter.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(const_cast<char*>(filter.data()))};
  exit_if_failed(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
}

// A copy that the descriptors in layout.hpp cannot overwrite.
int moved_up(int descriptor) {
  const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, layout::kOwnDescriptorsFd + 1);
  exit_if_failed(copy);
  return copy;
}

// Leaves the two descriptors in their places, and closes all others at the exec.
void pass_descriptors(int channel, int own_descriptors) {
  exit_if_failed(::close_range(0, ~0U, CLOSE_RANGE_CLOEXEC));
  exit_if_failed(::dup2(channel, layout::kParentFd));
  exit_if_failed(::dup2(own_descriptors, layout::kOwnDescriptorsFd));
}

}  // namespace

ForkedChild start_file_server(const FileServerSetup& setup) {
  const int guest = guest_program();
  const std::array filters{&base_filter(SystemCalls::run, /*has_network=*/false), &sandbox_filter()};
  const std::array<const char*, 3> argv{"sandfleet-volume", "serve-files", nullptr};
  const std::array<char*, 1> no_environment{};
  const pid_t worker = ::getpid();
  return fork_child([&] {
    for (const UniqueFd& file : setup.cgroup_files) exit_if_failed(::write(file.get(), "0", 1));
    exit_if_failed(::setsid());
    exit_if_failed(::unshare(CLONE_NEWNET | CLONE_NEWIPC));
    // As a mount of its own, the folder has no parent through which the host's /proc could be reached.
    const int own_descriptors = moved_up(::open_tree(AT_FDCWD, "/proc/self/fd", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
    exit_if_failed(::fchdir(setup.volume.get()));
    exit_if_failed(::chroot("."));
    take_rights(setup.user_namespace.get());
    exit_if_failed(::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0));  // A change of user would have cleared this.
    if (::getppid() != worker) ::_exit(ESRCH);
    const int program = moved_up(guest);
    pass_descriptors(moved_up(setup.channel.get()), own_descriptors);
    for (const std::string* filter : filters) load_filter(*filter);
    exit_if_failed(::fexecve(program, const_cast<char* const*>(argv.data()), no_environment.data()));
  });
}

}  // namespace sandfleet
