#include "worker/bases/build_sandbox.hpp"

#include <sys/socket.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "os/descriptor_passing.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

Task<> send_request(Machine& machine, Base& base, const Cgroup& cgroup, UniqueFd guest_end, std::stop_token stop) {
  const Limits& limits = base.spec().limits;
  std::vector<UniqueFd> cgroup_files;
  std::function<void()> job = [&] {
    cgroup.create();
    cgroup.limit_memory(limits.memory_bytes);
    cgroup.limit_processes(limits.processes);
    cgroup.let_spawn(machine.user);
    cgroup_files = cgroup.open_for_spawner();
  };
  co_await machine.threads.run(std::move(job));
  std::vector<int> descriptors{guest_end.get()};
  for (const UniqueFd& file : cgroup_files) descriptors.push_back(file.get());
  const SpawnRequest request{limits.disk_bytes, limits.files, limits.open_files, cgroup.path().is_v2 ? 1 : 0,
                             limits.terminals};
  co_await base.request_sandbox(request, descriptors, stop);
}

}  // namespace

Task<BuiltSandbox> build_sandbox(Machine& machine, Base& base, const Cgroup& cgroup, std::string /*disk*/,
                                 std::stop_token stop) {
  SocketPair sockets = make_socket_pair(SOCK_STREAM);
  co_await send_request(machine, base, cgroup, std::move(sockets.theirs), stop);
  asio::posix::stream_descriptor socket(machine.executor, sockets.ours.release());
  const std::stop_callback on_stop(stop, [&socket] { ::shutdown(socket.native_handle(), SHUT_RDWR); });
  co_await socket.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  SpawnReport report;
  PassedDescriptors passed;
  const ssize_t size = receive_with_descriptors(socket.native_handle(), std::as_writable_bytes(std::span(&report, 1)),
                                                passed, MSG_DONTWAIT);
  if (size != sizeof report) throw std::runtime_error("the sandbox or its base ended while it was being built");
  if (report.error != 0) throw std::system_error(report.error, std::generic_category(), report.step.data());
  if (!passed[0]) throw std::system_error(EMFILE, std::generic_category(), "receiving the sandbox's pidfd");
  BuiltSandbox built{UniqueFd(socket.release()), std::move(passed[0])};
  co_return built;
}

void replace_work_folder(Machine& /*machine*/, const BuiltSandbox& /*sandbox*/, int /*init*/, const Template& /*spec*/,
                         const std::string& /*disk*/) {
  throw std::runtime_error("a disk cannot be attached yet");
}

}  // namespace sandfleet
