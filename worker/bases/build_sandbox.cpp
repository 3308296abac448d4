#include "worker/bases/build_sandbox.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <filesystem>

#include "guest/layout.hpp"
#include "guest/switch_root.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "worker/bases/forked_child.hpp"
#include "worker/bases/passed_calls.hpp"
#include "worker/bases/size_files.hpp"

namespace sandfleet {
namespace {

void send_mount(int socket, const UniqueFd& mount, const std::string& target) {
  const SpawnMount header{static_cast<std::uint32_t>(target.size())};
  const std::string message = std::string(reinterpret_cast<const char*>(&header), sizeof header) + target;
  const int descriptor = mount.get();
  checked(send_with_descriptors(socket, std::as_bytes(std::span(message)), std::span(&descriptor, 1), MSG_DONTWAIT),
          "passing a sandbox its mount " + target);
}

UniqueFd mount_root(const BuiltSandbox& sandbox, const Disk& disk) {
  const uid_t first = sandbox.uid->on_host;
  return sandbox.root->mount_writable(disk, sandbox.user_namespace.get(), {first, first});
}

void send_root(const Base& base, BuiltSandbox& sandbox, const Disk& disk, SpawnRequest& request) {
  const IdMap ids{{0, sandbox.uid->in_base, kIdsInSandbox}};
  sandbox.user_namespace =
      make_root_namespace({layout::kUserId, layout::kUserId}, ids, ids, base.identity().user_namespace.get());
  send_mount(sandbox.socket.get(), sandbox.user_namespace, "-");
  send_mount(sandbox.socket.get(), mount_root(sandbox, disk), "/");
  const UserAccount& account = sandbox.root->account();
  request.has_root = 1;
  request.uid = account.uid;
  request.gid = account.gid;
  request.group_count = static_cast<std::uint32_t>(std::min(account.groups.size(), request.groups.size()));
  std::copy_n(account.groups.begin(), request.group_count, request.groups.begin());
  if (!base.spec().is_builder) return;
  // An overlay cannot hold the writable layer of another.
  const std::string plain = disk.top() + "/containers";
  std::filesystem::create_directory(plain);
  send_mount(sandbox.socket.get(), clone_idmapped_folder(plain, sandbox.user_namespace.get()), "/var/lib/containers");
  request.is_builder = 1;
  ++request.mounts;
}

void send_mounts(Machine& machine, const Base& base, const BuiltSandbox& sandbox, const Disk* disk,
                 SpawnRequest& request) {
  const Template& spec = base.spec();
  // A sandbox with its base's uid uses the base's mounts.
  for (std::size_t index = 0; base.identity().has_own_uids && index < spec.mounts.size(); ++index, ++request.mounts)
    send_mount(sandbox.socket.get(), mount_template_folder(machine, base, sandbox, index), spec.mounts[index].target);
  if (disk == nullptr || sandbox.root) return;
  send_mount(sandbox.socket.get(), machine.mounts.of_disk(disk->path(), sandbox.user), spec.work_folder);
  ++request.mounts;
}

std::vector<UniqueFd> create_sandbox_cgroup(const Base& base, const Cgroup& cgroup) {
  const BaseIdentity& identity = base.identity();
  cgroup.create();
  cgroup.limit_memory(base.spec().limits.memory_bytes);
  cgroup.limit_processes(base.spec().limits.processes);
  cgroup.let_spawn(identity.user.uid);
  if (identity.has_own_uids && ::geteuid() != 0) cgroup.create_freezer();
  if (!identity.daemon || cgroup.path().is_v2) return cgroup.open_for_spawner();
  // On v1, a member file that root has opened would let its holder move any process of the host.
  std::vector<UniqueFd> files;
  open_files_for(identity.user.uid, [&] { files = cgroup.open_for_spawner(); });
  return files;
}

Task<> send_request(Machine& machine, Base& base, const Cgroup& cgroup, BuiltSandbox& sandbox, const Disk* disk,
                    UniqueFd guest_end, std::stop_token stop) {
  const Limits& limits = base.spec().limits;
  SpawnRequest request{.disk_bytes = limits.disk_bytes,
                       .files = limits.files,
                       .open_files = limits.open_files,
                       .is_cgroup_v2 = cgroup.path().is_v2 ? 1 : 0,
                       .terminals = limits.terminals,
                       .own_uid = sandbox.uid && !sandbox.root ? sandbox.uid->in_base : 0,
                       .has_disk = disk == nullptr ? 0 : 1,
                       .has_listener = base.identity().has_listener ? 1 : 0,
                       .has_network = base.spec().network.empty() ? 0 : 1,
                       .has_own_system = base.spec().has_own_system() ? 1 : 0,
                       .cgroup_mounts = cgroup_mounts_of(base.spec())};
  std::vector<UniqueFd> cgroup_files;
  std::function<void()> job = [&] {
    cgroup_files = create_sandbox_cgroup(base, cgroup);
    if (sandbox.root) send_root(base, sandbox, *disk, request);
    send_mounts(machine, base, sandbox, disk, request);
  };
  ThreadPool& threads = sandbox.root ? machine.slow_threads : machine.threads;
  co_await threads.run(std::move(job));
  std::vector<int> descriptors{guest_end.get()};
  for (const UniqueFd& file : cgroup_files) descriptors.push_back(file.get());
  co_await base.request_sandbox(request, descriptors, stop);
}

Task<PassedDescriptors> await_report(Machine& machine, UniqueFd& sandbox_socket, std::stop_token stop) {
  asio::posix::stream_descriptor socket(machine.executor, sandbox_socket.release());
  const std::stop_callback on_stop(stop, [&socket] { ::shutdown(socket.native_handle(), SHUT_RDWR); });
  SpawnReport report;
  PassedDescriptors passed;
  ssize_t size = 0;
  do {  // A wait may end with nothing to read.
    co_await socket.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
    size = receive_with_descriptors(socket.native_handle(), std::as_writable_bytes(std::span(&report, 1)), passed,
                                    MSG_DONTWAIT);
  } while (size < 0 && errno == EAGAIN);
  if (size != sizeof report) throw std::runtime_error("the sandbox or its base ended while it was being built");
  report.step.back() = '\0';
  if (report.error != 0) throw std::system_error(report.error, std::generic_category(), report.step.data());
  sandbox_socket.reset(socket.release());
  co_return passed;
}

ino_t inode_of(int file) {
  struct stat status{};
  checked(::fstat(file, &status), "fstat");
  return status.st_ino;
}

// The daemon chooses what runs in a base, and so which pidfd the base reports. The worker will kill that process and
// enter its namespaces, as root.
void check_is_sandbox_of(const Base& base, int pidfd) {
  const UniqueFd own(::open(fmt::format("/proc/{}/ns/user", pid_of(pidfd)).c_str(), O_RDONLY | O_CLOEXEC));
  const UniqueFd parent(own ? ::ioctl(own.get(), NS_GET_PARENT) : -1);
  if (!parent || inode_of(parent.get()) != inode_of(base.identity().user_namespace.get()))
    throw std::runtime_error("the base has reported a process that is no live sandbox of its own");
}

std::vector<std::string> durable_folders(const Base& base, bool has_disk) {
  std::vector<std::string> folders;
  if (has_disk) folders.push_back(base.identity().has_root() ? "/" : base.spec().work_folder);
  for (const Mount& mount : base.spec().mounts) {
    if (mount.is_writable) folders.push_back(mount.target);
  }
  return folders;
}

// Once in the sandbox's user namespace, the child has no right to any mount but the sandbox's.
void change_mounts(int init, const std::function<void()>& change,
                   std::string_view doing = "attaching a disk to a sandbox") {
  const ForkedChild child = fork_child([&] {
    exit_if_failed(::setns(init, CLONE_NEWUSER));
    exit_if_failed(::setns(init, CLONE_NEWNS));
    change();
  });
  await_child(child, doing);
}

void replace_root(const BuiltSandbox& sandbox, int init, const Template& spec, const Disk& disk) {
  const UniqueFd root = mount_root(sandbox, disk);
  std::vector<CarriedMount> carried;
  carried.reserve(kOwnMounts.size() + spec.mounts.size());
  for (const char* path : kOwnMounts) carried.push_back({path});
  for (const Mount& mount : spec.mounts) carried.push_back({mount.target.c_str()});
  change_mounts(init, [&] {
    exit_if_failed(become_user({0, 0}));
    exit_if_failed(switch_root(root.get(), carried));
    const UserAccount& account = sandbox.root->account();
    if (make_folders(spec.work_folder.c_str()))
      exit_if_failed(::chown(spec.work_folder.c_str(), account.uid, account.gid));
  });
}

}  // namespace

void give_ids(Machine& machine, const BaseIdentity& identity, BuiltSandbox& sandbox) {
  if (!identity.has_root()) {
    if (identity.has_own_uids) sandbox.uid = machine.spare_uids.take();
    sandbox.user = {sandbox.uid ? sandbox.uid->on_host : identity.user.uid, identity.user.gid};
    return;
  }
  sandbox.root = identity.root;
  if (!sandbox.root) throw std::runtime_error("the sandbox's base has ended");
  sandbox.uid = machine.spare_uids.take_block();
  const UserAccount& account = sandbox.root->account();
  sandbox.user = {sandbox.uid->on_host + account.uid, sandbox.uid->on_host + account.gid};
}

UniqueFd mount_template_folder(Machine& machine, const Base& base, const BuiltSandbox& sandbox, std::size_t index) {
  const BaseIdentity& identity = base.identity();
  const auto& [source, target, is_writable] = base.spec().mounts[index];
  const int folder = identity.folders.mounts[index].file.get();
  return sandbox.root ? machine.mounts.of_folder_for_block(folder, source, is_writable, identity.user, sandbox.user)
                      : machine.mounts.of_folder(folder, source, is_writable, identity.user.uid, sandbox.user.uid);
}

void begin_serving_calls(Machine& machine, const Base& base, const Cgroup& cgroup, const BuiltSandbox& sandbox,
                         bool has_disk, UniqueFd listener) {
  CallingSandbox caller{.cgroup = cgroup,
                        .user = sandbox.user,
                        .cores = base.spec().limits.cpu,
                        .durable_folders = durable_folders(base, has_disk),
                        .volume_folders = sandbox.volume_folders};
  if (!caller.durable_folders.empty()) caller.init = copy_descriptor(sandbox.init.get());
  spawn(machine.executor, serve_passed_calls(machine, std::move(listener), std::move(caller)));
}

Task<> build_sandbox(Machine& machine, Base& base, const Cgroup& cgroup, const Disk* disk, BuiltSandbox& sandbox,
                     std::stop_token stop) {
  const BaseIdentity& identity = base.identity();
  if (!base.is_ready()) throw std::runtime_error("the sandbox's base is not ready");
  give_ids(machine, identity, sandbox);
  SocketPair sockets = make_socket_pair(SOCK_STREAM);
  sandbox.socket = std::move(sockets.ours);
  co_await send_request(machine, base, cgroup, sandbox, disk, std::move(sockets.theirs), stop);
  PassedDescriptors passed = co_await await_report(machine, sandbox.socket, stop);
  UniqueFd socket = std::move(sandbox.socket);  // Closing it on a failure makes the supervisor exit.
  if (!passed[0] || (identity.has_listener && !passed[1]))
    throw std::system_error(EMFILE, std::generic_category(), "receiving the sandbox's descriptors");
  if (identity.daemon) check_is_sandbox_of(base, passed[0].get());
  sandbox.socket = std::move(socket);
  sandbox.init = std::move(passed[0]);
  if (identity.has_listener) begin_serving_calls(machine, base, cgroup, sandbox, disk != nullptr, std::move(passed[1]));
}

void replace_disk(Machine& machine, const BuiltSandbox& sandbox, int init, const Template& spec, const Disk& disk) {
  if (sandbox.root) return replace_root(sandbox, init, spec, disk);
  if (!std::filesystem::exists(disk.path()))
    throw std::runtime_error("its files were saved with a writable root, so its template needs one again");
  const UniqueFd mount = machine.mounts.of_disk(disk.path(), sandbox.user);
  const char* folder = spec.work_folder.c_str();
  change_mounts(init, [&] {
    exit_if_failed(::umount2(folder, MNT_DETACH));
    exit_if_failed(::move_mount(mount.get(), "", AT_FDCWD, folder, MOVE_MOUNT_F_EMPTY_PATH));
  });
}

void add_mount(int init, const UniqueFd& mount, const std::string& path) {
  const auto attach = [&] {
    exit_if_failed(become_user({0, 0}));
    exit_if_failed(attach_mount(mount.get(), path.c_str()));
  };
  change_mounts(init, attach, "mounting a volume at " + path);
}

}  // namespace sandfleet
