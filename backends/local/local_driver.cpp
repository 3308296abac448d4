#include "backends/local/local_driver.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "async/sleep.hpp"
#include "backends/channel/guest_sandbox.hpp"
#include "backends/local/cgroup_monitor.hpp"
#include "backends/local/disk_work_folder.hpp"
#include "core/outcome.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"

namespace sandfleet {
namespace {

using Descriptor = asio::posix::stream_descriptor;

// The driver of a local sandbox, which it controls through a pidfd of the sandbox's PID 1 and through its cgroup.
class LocalDriver final : public SandboxDriver {
 public:
  LocalDriver(LocalHost& host, std::shared_ptr<Base> base, SandboxId id, const Template& spec)
      : host_(host),
        base_(std::move(base)),
        id_(id),
        limits_(spec.limits),
        cgroup_(host.cgroups.sandboxes().path().child(std::to_string(id))),
        init_(host.executor) {
    if (spec.is_work_folder_on_disk) disk_folder_.emplace(host, id, limits_);
  }

  // Returns the guest's channel. Throws on failure, after which `remove` must still be called.
  Task<UniqueFd> build(std::stop_token stop) {
    if (disk_folder_) co_await disk_folder_->create();
    SocketPair channel = make_socket_pair(SOCK_STREAM);
    co_await request(std::move(channel.theirs), stop);

    Descriptor socket(host_.executor, channel.ours.release());
    const std::stop_callback on_stop(stop, [&socket] { ::shutdown(socket.native_handle(), SHUT_RDWR); });
    co_await socket.async_wait(Descriptor::wait_read, asio::use_awaitable);
    SpawnReport report;
    PassedDescriptors passed;
    const ssize_t size = receive_with_descriptors(socket.native_handle(), std::as_writable_bytes(std::span(&report, 1)),
                                                  passed, MSG_DONTWAIT);
    if (size != sizeof report) throw std::runtime_error("the sandbox or its base ended while it was being built");
    if (report.error != 0) throw std::system_error(report.error, std::generic_category(), report.step.data());
    if (!passed[0]) throw std::system_error(EMFILE, std::generic_category(), "receiving the sandbox's pidfd");
    init_.assign(passed[0].release());
    co_return UniqueFd(socket.release());
  }

  Task<std::int64_t> finish_start() override {
    std::int64_t bytes = 0;
    std::function<void()> job = [&] {
      cgroup_.limit_cpu(limits_.cpu);
      bytes = cgroup_.memory_bytes();
    };
    co_await host_.workers.run(std::move(job));
    if (disk_folder_) {
      disk_folder_->begin_polling([this] {
        was_killed_for_disk_ = true;
        kill();
      });
    }
    co_return bytes;
  }

  Task<int> out_of_memory_kills(bool /*is_suspected*/) override {
    int kills = 0;
    std::function<void()> job = [&] {
      try {
        kills = cgroup_.oom_kills();
      } catch (const std::system_error& error) {
        spdlog::warn("cannot tell whether a sandbox ran out of memory: {}", error.what());
      }
    };
    co_await host_.workers.run(std::move(job));
    co_return kills;
  }

  Task<> set_frozen(bool is_frozen) override {
    if (!is_frozen && !may_be_frozen_) co_return;
    may_be_frozen_ = is_frozen;
    Task<> change = is_frozen ? freeze() : host_.workers.run([this] { cgroup_.thaw(); });
    try {
      co_await std::move(change);
    } catch (const std::system_error& error) {
      if (is_frozen) throw Refused(RefusalCode::unsupported, fmt::format("cannot pause: {}", error.what()));
      spdlog::warn("cannot thaw a sandbox: {}", error.what());
    }
  }

  [[nodiscard]] std::shared_ptr<const bool> is_disk_full() const override {
    return disk_folder_ ? disk_folder_->is_over_cap() : SandboxDriver::is_disk_full();
  }

  [[nodiscard]] bool was_killed_for_disk() const override { return was_killed_for_disk_; }

  std::shared_ptr<UsageMonitor> make_monitor() override {
    return make_cgroup_monitor(host_, cgroup_, limits_.cpu, is_watched_);
  }

  void kill() override { kill_through_pidfd(init_.native_handle()); }

  // The kernel lets a PID 1 finish only after every other process of its namespace.
  Task<> await_end() override { return init_.async_wait(Descriptor::wait_read, asio::use_awaitable); }

  Task<> remove() override {
    bool is_gone = false;
    const std::function<void()> job = [&] { is_gone = cgroup_.try_remove(); };
    for (Duration pause = std::chrono::milliseconds(1);; pause = std::min<Duration>(2 * pause, kLongestPause)) {
      co_await host_.workers.run(job);
      if (is_gone) break;
      if (pause == kLongestPause) spdlog::warn("the cgroup {} is still in use", cgroup_.path().memory);
      co_await sleep(host_.clock, pause);
    }
    if (disk_folder_) co_await disk_folder_->remove();
  }

 private:
  static constexpr Duration kLongestPause = std::chrono::seconds(5);

  // The freeze begins on `workers`, so that it does not queue behind slow work: a watched sandbox may be growing into
  // memory that belongs to others.
  Task<> freeze() {
    const bool is_watched = *is_watched_;
    std::function<void()> begin = [&] {
      cgroup_.begin_freeze();
      if (is_watched) cgroup_.stop_growth(limits_.memory_bytes);
    };
    std::function<void()> wait = [this] { cgroup_.await_frozen(); };
    std::exception_ptr failure;
    try {
      co_await host_.workers.run(std::move(begin));
      co_await host_.slow_workers.run(std::move(wait));
    } catch (const std::system_error&) {
      failure = std::current_exception();
    }
    std::function<void()> restore = [this] { cgroup_.allow_growth(limits_.memory_bytes); };
    if (is_watched) co_await host_.workers.run(std::move(restore));
    if (failure) std::rethrow_exception(failure);
  }

  Task<> request(UniqueFd guest_end, std::stop_token stop) {
    std::vector<UniqueFd> cgroup_files;
    std::function<void()> job = [&] {
      cgroup_.create();
      cgroup_.limit_memory(limits_.memory_bytes);
      cgroup_.limit_processes(limits_.processes);
      cgroup_.let_spawn(host_.user);
      cgroup_files = cgroup_.open_for_spawner();
    };
    co_await host_.workers.run(std::move(job));

    std::vector<int> descriptors{guest_end.get()};
    for (const UniqueFd& file : cgroup_files) descriptors.push_back(file.get());
    const SpawnRequest spawn_request{limits_.disk_bytes,           limits_.files,     limits_.open_files,
                                     cgroup_.path().is_v2 ? 1 : 0, limits_.terminals, disk_folder_ ? id_ : 0};
    co_await base_->request_sandbox(spawn_request, descriptors, stop);
  }

  LocalHost& host_;
  std::shared_ptr<Base> base_;
  SandboxId id_;
  Limits limits_;
  std::optional<DiskWorkFolder> disk_folder_;
  bool may_be_frozen_ = false;
  bool was_killed_for_disk_ = false;
  std::shared_ptr<bool> is_watched_ = std::make_shared<bool>(false);
  Cgroup cgroup_;
  Descriptor init_;  // A pidfd of the sandbox's PID 1.
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_local_sandbox(LocalHost& host, std::shared_ptr<Base> base,
                                                                   SandboxId id, const Template& spec,
                                                                   std::stop_token stop) {
  auto driver = std::make_unique<LocalDriver>(host, std::move(base), id, spec);
  Task<UniqueFd> build = driver->build(stop);
  return build_and_connect(std::move(build), std::move(driver), spec, std::move(stop));
}

}  // namespace sandfleet
