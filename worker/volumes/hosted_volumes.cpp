#include "worker/volumes/hosted_volumes.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "guest/accounts.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "worker/hosted_sandbox.hpp"
#include "worker/volumes/file_server.hpp"

namespace sandfleet {
namespace {

// For the page cache, and for listings that clients have yet to read. At either limit the largest server is killed.
constexpr std::int64_t kFileServerBytes = 256 * kMiB;
constexpr std::int64_t kAllFileServersBytes = 512 * kMiB;

bool has_failed(const Disk& disk) {
  const UniqueFd file(::open((disk.top() + "/cap").c_str(), O_WRONLY | O_CLOEXEC));
  return !file && (errno == EROFS || errno == EIO);
}

std::vector<UniqueFd> create_server_cgroup(const Cgroup& cgroup) {
  cgroup.create();
  cgroup.limit_memory(kFileServerBytes);
  cgroup.limit_processes(1);
  return cgroup.open_member_files();
}

}  // namespace

void HostedVolumes::create(const std::string& name, std::int64_t bytes, int files) {
  if (saved_.disks() == nullptr) throw std::runtime_error(saved_.why_no_disks());
  if (auto shortage = saved_.disks()->shortage()) throw DiskShortage(*shortage);
  std::unique_ptr<Disk> disk = saved_.disks()->create(bytes, files);
  checked(::chmod(disk->path().c_str(), 0777), "chmod");  // Templates differ in their users.
  disk->keep_as(name);
  const std::scoped_lock lock(mutex_);
  disks_[name] = {std::move(disk)};
}

HostedVolumes::OpenDisk& HostedVolumes::disk_of(const std::string& name) {
  if (!disks_.contains(name)) disks_.emplace(name, OpenDisk{saved_.open_disk(name)});
  return disks_.at(name);
}

HostedVolumes::Mounted HostedVolumes::mount(const std::string& name, int user_namespace) {
  const std::scoped_lock lock(mutex_);
  const OpenDisk& open = disk_of(name);
  return {clone_idmapped_folder(open.disk->path(), user_namespace), open.use};
}

std::string HostedVolumes::folder_of(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  return disk_of(name).disk->path();
}

Task<> HostedVolumes::remount_if_failed(Machine& machine, std::string name) {
  bool is_failed = false;
  std::function<void()> close_if_unused = [&] {
    const std::scoped_lock lock(mutex_);
    const auto open = disks_.find(name);
    is_failed = open != disks_.end() && has_failed(*open->second.disk);
    if (is_failed && open->second.use.use_count() == 1) disks_.erase(open);
  };
  co_await machine.slow_threads.run(close_if_unused);
  const auto is_served = std::ranges::count(servers_, name, &FileServer::volume) > 0;
  if (!is_failed || !is_served) co_return;
  co_await end_file_servers(name);
  co_await machine.slow_threads.run(close_if_unused);
}

Cgroup HostedVolumes::new_server_cgroup() {
  const std::scoped_lock lock(mutex_);
  if (!cgroups_) cgroups_.emplace(kAllFileServersBytes, /*processes=*/0, ::geteuid());
  return cgroups_->bases().child(fmt::format("volume{}", ++started_servers_));
}

// A volume stays locked until its disk is gone, so that no request opens it again.
void HostedVolumes::discard(const std::string& name) {
  std::unique_lock lock(mutex_);
  if (disks_.erase(name) == 0) lock.unlock();
  saved_.discard(name);
}

Task<UniqueFd> HostedVolumes::serve(Machine& machine, std::string name) {
  const auto server = servers_.insert(servers_.end(), FileServer{.volume = name});
  SocketPair ends;
  try {
    std::function<void()> open = [&] { std::ignore = folder_of(name); };  // So that the daemon learns why it fails.
    co_await machine.slow_threads.run(std::move(open));
    ends = make_socket_pair(SOCK_STREAM);
  } catch (const std::exception&) {
    servers_.erase(server);
    servers_changed_.notify();
    throw;
  }
  spawn(machine.executor, run_file_server(machine, server, std::move(ends.theirs)));
  co_return std::move(ends.ours);
}

// The daemon learns of a failure from the end of the channel.
Task<> HostedVolumes::run_file_server(Machine& machine, std::list<FileServer>::iterator server, UniqueFd channel) {
  std::optional<Cgroup> cgroup;
  std::shared_ptr<void> use;
  std::shared_ptr<const SandboxUid> block;
  ForkedChild child;
  std::function<void()> start = [&] {
    const IdMap ids{{0, block->on_host, kIdsInSandbox}};
    FileServerSetup setup{.user_namespace = make_root_namespace({}, ids, ids, /*parent=*/-1),
                          .channel = std::move(channel)};
    Mounted mounted = mount(server->volume, setup.user_namespace.get());
    setup.volume = std::move(mounted.mount);
    use = std::move(mounted.use);
    setup.cgroup_files = create_server_cgroup(cgroup.emplace(new_server_cgroup()));
    child = start_file_server(setup);
  };
  try {
    block = machine.spare_uids.take_block();
    co_await machine.slow_threads.run(std::move(start));
    server->process = std::move(child.pidfd);
    servers_changed_.notify();
    asio::posix::stream_descriptor process(machine.executor, copy_descriptor(server->process.get()).release());
    co_await process.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
    await_child(child, "its process");
  } catch (const std::exception& error) {
    if (!server->is_killed)
      spdlog::warn("the file server of the volume {} has failed: {}", server->volume, error.what());
  }
  std::function<void()> remove_cgroup = [&] {
    if (cgroup && !cgroup->try_remove()) spdlog::warn("the cgroup {} is still in use", cgroup->path().memory);
  };
  co_await machine.threads.run(std::move(remove_cgroup));
  use.reset();
  servers_.erase(server);
  servers_changed_.notify();
}

Task<> HostedVolumes::end_file_servers(std::string name) {
  for (;;) {
    bool is_any_left = false;
    for (FileServer& server : servers_) {
      if (!name.empty() && server.volume != name) continue;
      is_any_left = server.is_killed = true;
      if (server.process) kill_through_pidfd(server.process.get());
    }
    if (!is_any_left) co_return;
    co_await servers_changed_.wait();
  }
}

}  // namespace sandfleet
