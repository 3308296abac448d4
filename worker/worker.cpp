#include "worker/worker.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>

#include "async/into.hpp"
#include "async/sleep.hpp"
#include "async/system_clock.hpp"
#include "os/descriptor_limit.hpp"
#include "os/error.hpp"
#include "worker/cgroups/cgroup_tree.hpp"
#include "worker/protocol/folder_socket.hpp"
#include "worker/session.hpp"
#include "worker/worker_folder.hpp"

namespace sandfleet {
namespace {

// How long a worker waits for a daemon when it has no sandbox, and so holds at most a listening socket.
constexpr Duration kLongestEmptyWait = std::chrono::seconds(30);

// The worker's mounts end with it, however it ends. If the host forbids this, the worker finds later that it can have
// no disks.
void enter_own_mount_namespace() {
  if (::geteuid() == 0 && ::unshare(CLONE_NEWNS) == 0)
    checked(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keeping mounts from the host");
}

std::vector<gid_t> groups_of_peer(int socket) {
  socklen_t size = 0;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // Only sets the size.
  std::vector<gid_t> groups(size / sizeof(gid_t));
  checked(::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size), "SO_PEERGROUPS");
  return groups;
}

// The worker's event loop, and its life from one daemon to the next.
class Worker {
 public:
  explicit Worker(const WorkerOptions& options)
      : options_(options),
        folder_(options.data_folder),
        listener_(executor_, folder_.listen().release()),
        holdings_(make_holdings()) {}

  void run() {
    stop_on_signal();
    if (options_.is_transient) stop_after(kLongestEmptyWait);
    spawn(executor_, live());
    loop_.run();
  }

 private:
  // The frozen sandboxes of a killed worker keep its disks in use, so they must go first.
  Holdings make_holdings() {
    try {
      remove_abandoned_cgroups();
    } catch (const std::runtime_error& error) {
      spdlog::debug("the daemon will be told that there is no cgroup: {}", error.what());
    }
    return {executor_, clock_, folder_.other_subfolder()};
  }

  void stop_on_signal() {
    signals_.async_wait([this](const boost::system::error_code& error, int /*number*/) {
      if (error) return;
      has_had_signal_ = true;
      stop();
      stop_on_signal();
    });
  }

  Task<> live() {
    for (;;) {
      co_await serve_daemons();
      co_await remove_everything();
      const bool is_all_saved = co_await holdings_.unsaved.finish();
      if (is_all_saved) break;
      put_off_stop();
    }
    spdlog::info("stopped");
    std::ignore = last_daemon_.release();
    std::ignore = listener_.release();
    loop_.stop();
  }

  Task<> serve_daemons() {
    while (!is_stopping_) {
      boost::system::error_code error;
      co_await listener_.async_wait(asio::posix::stream_descriptor::wait_read, into(error));
      if (is_stopping_) break;
      UniqueFd socket(::accept4(listener_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC));
      Task<> next = socket ? serve(std::move(socket)) : sleep(clock_, std::chrono::milliseconds(100));
      co_await std::move(next);
    }
  }

  Task<> serve(UniqueFd socket) {
    SessionRules rules{
        .sandbox_uid = options_.sandbox_uid, .stop = [this] { stop(); }, .on_serving = [this] { gap_began_.reset(); }};
    rules.daemon = peer_of(socket.get());
    rules.daemon_groups = groups_of_peer(socket.get());
    deadline_.reset();
    if (!has_had_signal_) holdings_.unsaved.on_all_saved = {};  // A new daemon takes back only a daemon's stop.
    // A daemon that has asked for a stop learns from the end of this copy that the process is gone.
    last_daemon_.reset(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    daemon_ = std::make_shared<MessageSocket>(executor_, std::move(socket));
    co_await serve_daemon(holdings_, daemon_, std::move(rules));
    if (is_stopping_) co_return;
    last_daemon_.reset();
    await_next_daemon();
  }

  void await_next_daemon() {
    const std::size_t kept = holdings_.sandboxes().size();
    if (!gap_began_) gap_began_ = clock_.now();
    if (kept > 0) {
      const Duration left = std::max(Duration(0), holdings_.longest_gap - (clock_.now() - *gap_began_));
      spdlog::info("holding {} sandboxes for the next daemon, for {:.0f} s", kept, to_seconds(left));
      stop_after(left);
    } else if (holdings_.listener || options_.is_transient) {
      stop_after(holdings_.listener ? std::min(holdings_.longest_gap, kLongestEmptyWait) : Duration(0));
    }
  }

  void stop_after(Duration time) {
    deadline_ = clock_.after(time, [this] { stop(); });
  }

  void stop() {
    is_stopping_ = true;
    if (daemon_) daemon_->close();
    listener_.cancel();
  }

  // The socket stays open meanwhile, so that a daemon waits for the end and then starts a new worker.
  Task<> remove_everything() {
    holdings_.listener.reset();
    holdings_.connections.clear();
    if (const std::size_t kept = holdings_.sandboxes().size(); kept > 0) spdlog::info("saving {} sandboxes", kept);
    co_await holdings_.remove_everything();
  }

  // Exiting would lose files. The worker serves daemons meanwhile, since deleting sandboxes is a way to make room.
  void put_off_stop() {
    spdlog::error("the host's disk is too full for some sandboxes' files, so the worker stays until it has saved them");
    is_stopping_ = false;
    last_daemon_.reset();
    holdings_.unsaved.on_all_saved = [this] { stop(); };
  }

  asio::io_context loop_{/*concurrency_hint=*/1};
  Executor executor_ = loop_.get_executor();
  SystemClock clock_{executor_};
  asio::signal_set signals_{loop_, SIGINT, SIGTERM};
  WorkerOptions options_;
  WorkerFolder folder_;
  asio::posix::stream_descriptor listener_;  // Daemons wait in it while `holdings_` is made and destroyed.
  Holdings holdings_;
  std::shared_ptr<MessageSocket> daemon_;
  UniqueFd last_daemon_;
  std::optional<Instant> gap_began_;  // A daemon that fails in its start does not end the gap.
  std::unique_ptr<Alarm> deadline_;
  bool is_stopping_ = false;
  bool has_had_signal_ = false;
};

}  // namespace

void run_worker(const WorkerOptions& options, const std::function<void()>& on_listening) {
  std::signal(SIGHUP, SIG_IGN);
  ::umask(022);
  raise_descriptor_limit();
  enter_own_mount_namespace();
  Worker worker(options);
  on_listening();
  worker.run();
}

}  // namespace sandfleet
