#include "worker/checkpoints/criu.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <cstdlib>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <regex>

#include "os/argument_list.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"

namespace sandfleet {
namespace {

// The numbers of rpc.proto.
namespace rpc {
enum Type : std::uint8_t { dump = 1, restore = 2, notify = 6 };
enum RequestField : std::uint8_t { request_type = 1, options = 2, notify_success = 3 };
enum ResponseField : std::uint8_t { response_type = 1, success = 2, notification = 5, error_message = 9 };
enum NotificationField : std::uint8_t { stage = 1, first_pid = 2 };
enum PassedField : std::uint8_t { passed_key = 1, passed_fd = 2 };
enum Option : std::uint8_t {
  images_dir_fd = 1,
  pid = 2,
  leave_running = 3,
  tcp_established = 5,
  file_locks = 8,
  log_level = 9,
  notify_scripts = 12,
  root = 13,
  inherit_fd = 27,
  manage_cgroups_mode = 34,
  ghost_limit = 35,
  irmap_scan_paths = 36,
  external = 37,
  empty_ns = 38,
  freeze_cgroup = 44,
  network_lock = 64,
  images_dir = 68,
  log_to_stderr = 71,
};
constexpr int kIgnoreCgroups = 0;
constexpr int kLockWithNftables = 2;
constexpr int kSkipLock = 3;
constexpr int kErrorsOnly = 1;
}  // namespace rpc

constexpr int kSocketFd = 3;
constexpr int kLongestStageS = 300;
constexpr std::uint32_t kMostDeletedFileBytes = 256 << 20;  // CRIU copies each file that is open but deleted.

std::string encode(const CriuRequest& request) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_enum(rpc::request_type, request.is_restore ? rpc::restore : rpc::dump);
  protozero::pbf_writer options(message, rpc::options);
  options.add_int32(rpc::images_dir_fd, -1);
  options.add_string(rpc::images_dir, request.images);
  options.add_int32(rpc::log_level, rpc::kErrorsOnly);
  options.add_bool(rpc::log_to_stderr, true);
  options.add_bool(rpc::tcp_established, true);
  options.add_bool(rpc::file_locks, true);
  options.add_enum(rpc::manage_cgroups_mode, rpc::kIgnoreCgroups);
  options.add_uint32(rpc::empty_ns, CLONE_NEWNET);  // The caller sets the network up.
  options.add_enum(rpc::network_lock, request.locks_network ? rpc::kLockWithNftables : rpc::kSkipLock);
  for (const std::string& external : request.externals) options.add_string(rpc::external, external);
  int descriptor = kSocketFd;
  for (const std::string& key : request.passed_files) {
    protozero::pbf_writer passed(options, rpc::inherit_fd);
    passed.add_string(rpc::passed_key, key);
    passed.add_int32(rpc::passed_fd, ++descriptor);
  }
  if (request.is_restore) {
    options.add_string(rpc::root, request.root);
    options.add_bool(rpc::notify_scripts, true);
  } else {
    options.add_int32(rpc::pid, request.pid);
    options.add_string(rpc::freeze_cgroup, request.freezer);
    for (const std::string& folder : request.watched_trees) options.add_string(rpc::irmap_scan_paths, folder);
    options.add_bool(rpc::leave_running, true);
    options.add_uint32(rpc::ghost_limit, kMostDeletedFileBytes);
  }
  options.commit();
  return bytes;
}

struct CriuResponse {
  bool is_notification = false;
  bool is_success = false;
  std::string stage;
  pid_t pid = 0;
  std::string error;
};

void decode_notification(protozero::pbf_reader fields, CriuResponse& response) {
  while (fields.next()) {
    if (fields.tag() == rpc::stage) {
      response.stage = fields.get_string();
    } else if (fields.tag() == rpc::first_pid) {
      response.pid = fields.get_int32();
    } else {
      fields.skip();
    }
  }
}

CriuResponse decode(const std::string& bytes) {
  CriuResponse response;
  for (protozero::pbf_reader fields(bytes); fields.next();) {
    switch (fields.tag()) {
      case rpc::response_type:
        response.is_notification = fields.get_enum() == rpc::notify;
        break;
      case rpc::success:
        response.is_success = fields.get_bool();
        break;
      case rpc::notification:
        decode_notification(fields.get_message(), response);
        break;
      case rpc::error_message:
        response.error = fields.get_string();
        break;
      default:
        fields.skip();
    }
  }
  return response;
}

}  // namespace

// PATH is not searched: it may come from the unprivileged user who started the worker through sudo.
std::string find_criu() {
  if (const char* chosen = std::getenv("SANDFLEET_CRIU")) return chosen;
  for (const char* path : {"/opt/sandfleet/criu/criu", "/usr/local/sbin/criu", "/usr/sbin/criu"}) {
    if (::access(path, X_OK) == 0) return path;
  }
  return {};
}

Criu::Criu(const std::string& program, std::vector<UniqueFd> passed_files, const std::function<void()>& prepare)
    : log_(memory_file({})) {
  SocketPair sockets = make_socket_pair(SOCK_SEQPACKET);
  const timeval patience{.tv_sec = kLongestStageS};
  checked(::setsockopt(sockets.ours.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "SO_RCVTIMEO");
  const UniqueFd nothing = open_file("/dev/null", O_RDONLY);
  const std::vector<std::string> words{program, "swrk", std::to_string(kSocketFd), "--no-default-config"};
  const std::vector<std::string> variables{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"};  // CRIU runs tar and gzip.
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables);
  // These are moved above the numbers that they will get, so that none is overwritten.
  const int last = kSocketFd + static_cast<int>(passed_files.size());
  for (UniqueFd& file : passed_files) file.reset(checked(::fcntl(file.get(), F_DUPFD_CLOEXEC, last + 1), "fcntl"));
  child_ = fork_child([&] {
    prepare();
    exit_if_failed(::dup2(nothing.get(), STDIN_FILENO));
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) exit_if_failed(::dup2(log_.get(), fd));
    exit_if_failed(::dup2(sockets.theirs.get(), kSocketFd));
    for (int fd = kSocketFd + 1; fd <= last; ++fd) exit_if_failed(::dup2(passed_files[fd - kSocketFd - 1].get(), fd));
    exit_if_failed(::close_range(last + 1, ~0U, 0));
    exit_if_failed(::setsid());  // A terminal's Ctrl-C is for the daemon, which drains first.
    sigset_t none;
    ::sigemptyset(&none);
    ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
    exit_if_failed(::execve(argv[0], argv.data(), environment.data()));
  });
  socket_ = std::move(sockets.ours);
}

Criu::~Criu() {
  kill_through_pidfd(child_.pidfd.get());
  TEMP_FAILURE_RETRY(::waitpid(child_.pid, nullptr, 0));
}

void Criu::send(const CriuRequest& request) {
  const std::string bytes = encode(request);
  ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);  // `run_until` notices a failure.
}

void Criu::run_until(std::string_view stage) {
  std::string go_on;
  protozero::pbf_writer message(go_on);
  message.add_enum(rpc::request_type, rpc::notify);
  message.add_bool(rpc::notify_success, true);
  for (;;) {
    if (is_waiting_) ::send(socket_.get(), go_on.data(), go_on.size(), MSG_NOSIGNAL);
    std::string bytes(16'384, '\0');
    const ssize_t size = TEMP_FAILURE_RETRY(::recv(socket_.get(), bytes.data(), bytes.size(), 0));
    if (size <= 0) fail(size < 0 && errno == EAGAIN ? fmt::format("it took over {} s", kLongestStageS) : "it ended");
    bytes.resize(size);
    const CriuResponse response = decode(bytes);
    is_waiting_ = response.is_notification;
    if (!response.is_success) fail(response.error);
    if (response.pid != 0) restored_pid_ = response.pid;
    if (response.stage == stage) return;
    if (!is_waiting_) fail(fmt::format("it left out the stage {}", stage));
  }
}

// CRIU's own summary is only its first error, which may be a harmless one.
void Criu::fail(std::string cause) const {
  constexpr std::size_t kMostCauses = 3;
  static const std::regex error_line(R"(Error \([^)]*\): ([^\n]{1,200}))");
  std::string log(65'536, '\0');
  log.resize(std::max<ssize_t>(0, ::pread(log_.get(), log.data(), log.size(), 0)));
  spdlog::debug("CRIU's log: {}", log);
  std::vector<std::string> errors;
  for (std::sregex_iterator match(log.begin(), log.end(), error_line), end; match != end; ++match) {
    const std::string error = match->str(1);
    if (errors.size() < kMostCauses && error.find("RLIMIT_NOFILE for self") == std::string::npos)
      errors.push_back(error);
  }
  if (!errors.empty()) cause = fmt::format("{}", fmt::join(errors, "; "));
  throw CheckpointFailure("CRIU failed: " + boost::trim_copy(cause));
}

}  // namespace sandfleet
