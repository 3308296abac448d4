#include "worker/checkpoints/checkpoint.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/at_exit.hpp"
#include "core/json_fields.hpp"
#include "guest/dev_folder.hpp"
#include "guest/layout.hpp"
#include "guest/spawn_network.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/pidfd.hpp"
#include "worker/bases/size_files.hpp"
#include "worker/checkpoints/criu_images.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// In a checkpoint's folder, beside CRIU's files. The processes have mapped the guest's files, which an upgrade changes.
constexpr const char* kFactsFile = "/facts.json";
constexpr const char* kGuestFiles = "/guest";

// In CRIU's mount namespace.
constexpr const char* kStageFolder = "/run/stage";
constexpr const char* kStagedImages = "/run/stage/images";
constexpr const char* kStagedCheckpoint = "/run/stage/checkpoint";
constexpr const char* kStagedRoot = "/run/stage/root";
constexpr const char* kStagedOwnFiles = "/run/stage/own";
constexpr const char* kStagedGuestFiles = "/run/stage/guest";

template <typename Fields, typename Facts>
void visit_facts(const Fields& field, Facts& facts) {
  field("surroundings", facts.surroundings);
  field("memory_bytes", facts.memory_bytes);
  field("unshared_bytes", facts.unshared_bytes);
  field.each("base_files", facts.base_files, [](const Fields& of_file, auto& file) {
    of_file("key", file.key);
    of_file("path", file.path);
    of_file("bytes", file.bytes);
    of_file("modified_s", file.modified_s);
  });
}

// A mount that CRIU leaves to the worker.
struct OutsideMount {
  std::string target;  // In the sandbox.
  std::string source;  // In CRIU's mount namespace, at a restore.
};

std::string staged_cgroup(std::size_t index) { return fmt::format("{}/cgroup{}", kStageFolder, index); }
std::string staged_folder(std::size_t index) { return fmt::format("{}/folder{}", kStageFolder, index); }

// All of a sandbox's mounts but its root, /proc, /dev, /dev/pts and /dev/shm.
std::vector<OutsideMount> outside_mounts(const Template& spec) {
  const std::string own = kStagedOwnFiles;
  std::vector<OutsideMount> mounts{{std::string(layout::kPayload), kStagedGuestFiles}, {"/sys", own + "/sys"}};
  for (const char* device : kSandboxDevices) mounts.push_back({device, device});
  for (const auto& [source, target] : {kMeminfo, kCpuinfo, kCpuStatistics}) mounts.push_back({target, own + source});
  const CgroupMounts cgroups = cgroup_mounts_of(spec);
  for (std::size_t index = 0; index < cgroups.size() && cgroups.at(index).is_used(); ++index)
    mounts.push_back({cgroups.at(index).folder.data(), staged_cgroup(index)});
  for (std::size_t index = 0; index < spec.mounts.size(); ++index)
    mounts.push_back({spec.mounts[index].target, staged_folder(index)});
  return mounts;
}
constexpr std::size_t kInsideMounts = 5;

std::string surroundings_of(const Template& spec) {
  std::string text = spec.network.empty() ? "no network" : "a network";
  for (const OutsideMount& mount : outside_mounts(spec)) text += "\n" + mount.target;
  for (const Mount& mount : spec.mounts) text += mount.is_writable ? "\nwritable" : "\nread-only";
  return text;
}

void attach(const UniqueFd& mount, const std::string& place) {
  fs::create_directory(place);
  checked(::move_mount(mount.get(), "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "mounting " + place);
}

UniqueFd mount_of(const std::string& folder, bool is_read_only) {
  UniqueFd mount = clone_mount(open_file(folder, O_PATH | O_DIRECTORY).get(), folder);
  mount_attr attributes{.attr_set = is_read_only ? MOUNT_ATTR_RDONLY : 0U, .propagation = MS_PRIVATE};
  checked(::mount_setattr(mount.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes), folder);
  return mount;
}

void mount_tmpfs(const char* place, const char* options) {
  fs::create_directory(place);
  checked(::mount("tmpfs", place, "tmpfs", MS_NOSUID | MS_NODEV, options), place);
}

// Gives the calling thread a mount namespace for CRIU, which would be slow to read the mounts of thousands of disks.
// Its /run is the worker's own, where CRIU keeps what it has learned of the kernel.
void enter_criu_namespace(const DiskStore& disks) {
  const std::string run = disks.scratch_folder() + "/criu";
  fs::create_directory(run);
  const UniqueFd run_mount = mount_of(run, /*is_read_only=*/false);
  checked(::unshare(CLONE_NEWNS), "making a mount namespace for CRIU");
  checked(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "keeping mounts from the host");
  checked(::umount2(disks.scratch_folder().c_str(), MNT_DETACH), "hiding the disks from CRIU");
  attach(run_mount, "/run");
  checked(::chdir("/"), "chdir");
  mount_tmpfs(kStageFolder, "mode=755");
}

// CRIU would restore these processes without their own Landlock rules, and would run them under their own seccomp
// filters too early. Both kinds need no_new_privs, which nothing else in such a sandbox sets.
void refuse_confined_processes(const Cgroup& cgroup) {
  for (const pid_t thread : cgroup.threads()) {
    const UniqueFd status(::open(fmt::format("/proc/{}/status", thread).c_str(), O_RDONLY | O_CLOEXEC));
    if (status && read_all(status.get(), "a process's status").find("\nNoNewPrivs:\t1") != std::string::npos)
      throw CheckpointFailure("a process has confined itself with no_new_privs, and would lose its own rules");
  }
}

// A mount below one of the template's could be saved as a private copy.
void refuse_other_mounts(pid_t init, std::size_t expected) {
  if (std::cmp_not_equal(std::ranges::count(read_file(fmt::format("/proc/{}/mountinfo", init)), '\n'), expected))
    throw CheckpointFailure("a folder that its template mounts has other mounts below it");
}

bool has_name_like(const fs::path& file, std::string_view start) { return file.filename().native().starts_with(start); }

// CRIU's restorer reads the files with the sandbox's ids. Only the worker can reach their folder.
std::int64_t finish_images(const std::string& folder, const BaseIdentity& identity) {
  std::int64_t memory_bytes = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    fs::permissions(file, fs::perms::group_read | fs::perms::others_read, fs::perm_options::add);
    if (has_name_like(file, "pages-")) memory_bytes += static_cast<std::int64_t>(file.file_size());
  }
  write_file(folder + "/seccomp.img",
             without_passed_calls(read_file(folder + "/seccomp.img"), passed_calls_filter(identity.passes_cpu_counts)));
  return memory_bytes;
}

std::int64_t bytes_of_files_in_memory(pid_t init) {
  std::int64_t bytes = 0;
  for (const char* mount : {"dev", "dev/shm"}) {
    const fs::space_info space = fs::space(fmt::format("/proc/{}/root/{}", init, mount));
    bytes += static_cast<std::int64_t>(space.capacity - space.free);
  }
  return bytes;
}

// CRIU also works in this folder, partly with the sandbox's ids. Returns whether there are TCP connections.
bool stage_images(uid_t first_id) {
  fs::create_directory(kStagedImages);
  fs::permissions(kStagedImages, fs::perms::all);
  bool has_connections = false;
  for (const fs::path& file : fs::directory_iterator(kStagedCheckpoint)) {
    const fs::path staged = kStagedImages / file.filename();
    has_connections = has_connections || has_name_like(file, "tcp-stream-");
    if (has_name_like(file, "userns-")) {
      write_file(staged, with_id_block(read_file(file), first_id));
    } else {
      fs::create_symlink(file.lexically_relative(kStagedImages), staged);  // CRIU follows it from another root.
    }
  }
  return has_connections;
}

// Each is a detached mount, and its place in CRIU's namespace.
using StagedMounts = std::vector<std::pair<UniqueFd, std::string>>;

StagedMounts make_mounts(Machine& machine, const Base& base, const Disk& disk, BuiltSandbox& sandbox,
                         const std::string& folder) {
  const uid_t first = sandbox.uid->on_host;
  const IdMap ids{{0, first, kIdsInSandbox}};
  if (!sandbox.user_namespace) sandbox.user_namespace = make_user_namespace({}, ids, ids);
  StagedMounts mounts;
  mounts.emplace_back(sandbox.root->mount_writable(disk, sandbox.user_namespace.get(), {first, first}), kStagedRoot);
  mounts.emplace_back(mount_of(folder, /*is_read_only=*/true), kStagedCheckpoint);
  mounts.emplace_back(mount_of(sandbox.root->top_layer(), /*is_read_only=*/true), kStagedOwnFiles);
  for (std::size_t index = 0; index < base.spec().mounts.size(); ++index)
    mounts.emplace_back(mount_template_folder(machine, base, sandbox, index), staged_folder(index));
  return mounts;
}

// The checkpoint may be deleted while the sandbox runs, so the sandbox gets a copy.
void stage_guest_files() {
  mount_tmpfs(kStagedGuestFiles, "mode=755");
  fs::copy(std::string(kStagedCheckpoint) + kGuestFiles, kStagedGuestFiles,
           fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  // A remount would be refused while a fork of another thread still has one of the new files open.
  attach(mount_of(kStagedGuestFiles, /*is_read_only=*/true), kStagedGuestFiles);
}

// What CRIU's process does before it executes CRIU. The restored processes inherit all of it.
struct RestorerSetup {
  std::vector<UniqueFd> cgroup_files;
  CgroupMounts cgroup_mounts;
  std::vector<std::string> cgroup_places;
  std::string filter;  // Empty if no call is passed to the worker.
  SocketPair for_listener = make_socket_pair(SOCK_STREAM);

  void carry_out() const {
    for (const UniqueFd& file : cgroup_files) exit_if_failed(::write(file.get(), "0", 1));
    leave_quotas_to_root();
    exit_if_failed(::unshare(CLONE_NEWCGROUP));
    for (std::size_t index = 0; index < cgroup_places.size(); ++index)
      exit_if_failed(cgroup_mounts.at(index).mount_on(cgroup_places[index].c_str()));
    exit_if_failed(::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr));
    if (filter.empty()) return;
    const sock_fprog program{static_cast<unsigned short>(filter.size() / sizeof(sock_filter)),
                             reinterpret_cast<sock_filter*>(const_cast<char*>(filter.data()))};
    const auto listener =
        static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
    exit_if_failed(listener);
    const std::byte message{};
    exit_if_failed(
        send_with_descriptors(for_listener.theirs.get(), std::span(&message, 1), std::span(&listener, 1), 0));
  }
};

UniqueFd receive_listener(int socket) {
  std::byte message{};
  PassedDescriptors passed;
  receive_with_descriptors(socket, std::span(&message, 1), passed, 0);
  if (!passed[0]) throw CheckpointFailure("CRIU could not be started with the sandbox's filter");
  return std::move(passed[0]);
}

// Lets the kernel carry out the passed calls with which CRIU probes it, until `done` is readable. No code of the
// sandbox's has run by then.
void let_calls_through(int listener, int done) {
  std::array<pollfd, 2> waits{{{.fd = listener, .events = POLLIN}, {.fd = done, .events = POLLIN}}};
  while (TEMP_FAILURE_RETRY(::poll(waits.data(), waits.size(), -1)) > 0 && waits[1].revents == 0 &&
         (waits[0].revents & POLLIN) != 0) {
    seccomp_notif call{};
    if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) continue;
    seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

int count_filters(pid_t pid) {
  constexpr std::string_view kField = "\nSeccomp_filters:";
  const std::string status = read_file(fmt::format("/proc/{}/status", pid));
  return std::stoi(status.substr(status.find(kField) + kField.size()));
}

// `pid` is as CRIU knows its child.
UniqueFd open_child_of(const Criu& criu, pid_t pid) {
  std::istringstream children(read_file(fmt::format("/proc/{0}/task/{0}/children", criu.pid())));
  for (pid_t child = 0; children >> child;) {
    UniqueFd pidfd(static_cast<int>(::syscall(SYS_pidfd_open, child, 0)));
    if (pidfd && read_file(fmt::format("/proc/self/fdinfo/{}", pidfd.get())).find(fmt::format("\t{}\t1\n", pid)) !=
                     std::string::npos)
      return pidfd;
  }
  throw CheckpointFailure("the first restored process has ended");
}

}  // namespace

CheckpointFacts read_checkpoint_facts(const std::string& folder) {
  CheckpointFacts facts;
  visit_facts(FieldReader(nlohmann::json::parse(read_file(folder + kFactsFile))), facts);
  return facts;
}

void link_checkpoint(const std::string& from, const std::string& to) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(from)) {
    const fs::path place = to / entry.path().lexically_relative(from);
    if (fs::is_directory(entry.symlink_status())) {
      fs::create_directory(place);
    } else {
      fs::create_hard_link(entry, place);
    }
  }
}

void save_processes(Machine& machine, const Base& base, const Cgroup& cgroup, int init, std::int64_t unshared_bytes,
                    const std::string& folder) {
  const CgroupPath& path = cgroup.path();
  CriuRequest request{.images = kStagedImages, .pid = pid_of(init), .freezer = path.is_v2 ? path.memory : path.freezer};
  for (const OutsideMount& mount : outside_mounts(base.spec()))
    request.externals.push_back(fmt::format("mnt[{0}]:{0}", mount.target));
  request.watched_trees = {"/workspace", "/app", "/srv", "/opt", "/root", "/home", "/tmp", base.spec().work_folder};
  refuse_confined_processes(cgroup);
  refuse_other_mounts(request.pid, request.externals.size() + kInsideMounts);
  const std::vector<BaseFile> base_files = find_base_files(cgroup, request.pid);
  for (const BaseFile& file : base_files) request.externals.push_back(file.key);

  const UniqueFd images = mount_of(folder, /*is_read_only=*/false);
  run_on_own_thread([&] {
    enter_criu_namespace(*machine.disks);
    attach(images, kStagedImages);
    Criu criu(machine.criu, {}, [] {});
    criu.send(request);
    criu.run_until("");
  });

  const CheckpointFacts facts{surroundings_of(base.spec()),
                              finish_images(folder, base.identity()) + bytes_of_files_in_memory(request.pid),
                              unshared_bytes, base_files};
  if (facts.memory_bytes > base.spec().limits.memory_bytes + unshared_bytes)
    throw CheckpointFailure("its processes share so much memory that restored copies might pass its limit");
  fs::copy(fmt::format("/proc/{}/root{}", request.pid, layout::kPayload), folder + kGuestFiles,
           fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  nlohmann::json json;
  visit_facts(FieldWriter(json), facts);
  write_file(folder + kFactsFile, json.dump());
}

// CRIU runs in the base's PID namespace, so that the sandbox ends with the worker as any other does.
Restore::Restore(Machine& machine, const Base& base, const Cgroup& cgroup, const Disk& disk, BuiltSandbox& sandbox,
                 const std::string& folder)
    : has_network_(!base.spec().network.empty()) {
  const Template& spec = base.spec();
  const BaseIdentity& identity = base.identity();
  const CheckpointFacts facts = read_checkpoint_facts(folder);
  if (facts.surroundings != surroundings_of(spec))
    throw CheckpointFailure("its template's mounts or network, or the host's cgroups, have changed since");
  CriuRequest request{.is_restore = true, .images = kStagedImages, .root = kStagedRoot};
  for (const auto& [target, source] : outside_mounts(spec))
    request.externals.push_back(fmt::format("mnt[{}]:{}", target, source));
  RestorerSetup setup{.cgroup_files = cgroup.open_member_files(), .cgroup_mounts = cgroup_mounts_of(spec)};
  if (identity.has_listener) setup.filter = passed_calls_filter(identity.passes_cpu_counts);

  const StagedMounts mounts = make_mounts(machine, base, disk, sandbox, folder);
  const UniqueFd base_root = open_file(fmt::format("/proc/{}/root", pid_of(base.pidfd())), O_PATH | O_DIRECTORY);
  run_on_own_thread([&] {
    enter_criu_namespace(*machine.disks);
    for (const auto& [mount, place] : mounts) attach(mount, place);
    stage_guest_files();
    request.locks_network = stage_images(sandbox.uid->on_host);
    for (const CgroupMount& mount : setup.cgroup_mounts) {
      if (mount.is_used())
        fs::create_directory(setup.cgroup_places.emplace_back(staged_cgroup(setup.cgroup_places.size())));
    }
    std::vector<UniqueFd> base_files;
    for (const BaseFile& file : facts.base_files) {
      base_files.push_back(open_base_file(file, base_root.get(), kStagedGuestFiles));
      request.passed_files.push_back(file.key);
    }
    checked(::setns(base.pidfd(), CLONE_NEWPID), "entering the base's PID namespace");
    criu_ = std::make_unique<Criu>(machine.criu, std::move(base_files), [&setup] { setup.carry_out(); });
  });
  setup.for_listener.theirs.reset();
  if (identity.has_listener) listener_ = receive_listener(setup.for_listener.ours.get());
  criu_->send(request);
  const Pipe done = make_pipe();
  {
    const std::jthread answerer(let_calls_through, listener_.get(), done.read.get());
    const AtExit stop([&done] { std::ignore = ::write(done.write.get(), "", 1); });
    criu_->run_until("setup-namespaces");
  }

  sandbox.init = open_child_of(*criu_, criu_->restored_pid());
  init_ = copy_descriptor(sandbox.init.get());
  const ForkedChild child = fork_child([&] {
    exit_if_failed(::setns(init_.get(), CLONE_NEWNET));
    exit_if_failed(::close_range(0, ~0U, 0));
    set_up_restored_network(has_network_);
  });
  await_child(child, "setting up the sandbox's network");
}

// The sandbox goes first, as its processes would run once CRIU no longer holds them.
Restore::~Restore() {
  if (init_) kill_through_pidfd(init_.get());
}

// No fault in CRIU or in the saved files may leave a sandbox without the base's filter or its own.
void Restore::load() {
  criu_->run_until("pre-resume");
  if (count_filters(pid_of(init_.get())) < count_filters(criu_->pid()) + 2)
    throw CheckpointFailure("its system call filters were not restored");
  if (has_network_) make_restored_sockets_transparent(init_.get());
}

void Restore::release() {
  criu_->run_until("");
  init_.reset();
}

}  // namespace sandfleet
