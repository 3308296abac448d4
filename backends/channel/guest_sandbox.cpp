#include "backends/channel/guest_sandbox.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/this_coro.hpp>
#include <charconv>
#include <mutex>
#include <utility>

#include "backends/channel/egress.hpp"
#include "backends/channel/failure.hpp"
#include "backends/channel/guest_files.hpp"
#include "backends/channel/guest_ports.hpp"
#include "backends/channel/guest_process.hpp"
#include "backends/channel/stall_watch.hpp"
#include "core/bytes.hpp"
#include "core/outcome.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

// The payload of a guest's `ready`. An older guest leaves out the later fields.
struct Greeting {
  std::uint32_t adoptable = 0;
  bool has_direct_network = false;
  std::string network_failure;

  static Greeting parse(std::string_view bytes) {
    PayloadReader payload(bytes);
    Greeting greeting;
    if (!payload.is_done()) greeting.adoptable = payload.number();
    if (!payload.is_done()) greeting.has_direct_network = payload.number() != 0;
    if (!payload.is_done()) greeting.network_failure = payload.text();
    return greeting;
  }
};

// Warns only once, as every sandbox of the host will have the same cause.
void warn_of_proxy_only(const std::string& cause) {
  static std::once_flag once;
  std::call_once(once, [&] {
    spdlog::warn(
        "sandboxes have only the HTTP proxy, with no DNS or plain TCP, which need the kernel's nf_tables, nft_socket "
        "and nft_tproxy: {:.200}",
        cause);
  });
}

// A sandbox, as a channel to its guest and a driver for everything that is done from outside.
class GuestSandbox final : public Sandbox {
 public:
  // Without a `channel` the sandbox is an adopted one, whose driver reconnects.
  GuestSandbox(const Executor& executor, UniqueFd channel, std::unique_ptr<SandboxDriver> driver, const Template& spec)
      : channel_(std::make_shared<Channel>(asio::posix::stream_descriptor(executor))),
        greeting_(std::in_place, channel_),
        driver_(std::move(driver)),
        replaceable_folder_(spec.snapshot.empty() ? spec.work_folder : "") {
    if (Clock* clock = driver_->clock_if_remote())
      stall_watch_ = std::make_shared<StallWatch>(executor, *clock, channel_);
    driver_->on_silent_loss([this] { channel_->hang_up(); });
    is_reconnecting_ = !channel;
    if (channel) channel_->connect(std::move(channel));
    spawn(executor, serve());
  }

  // Throws the cause if the guest does not become ready.
  Task<Greeting> await_ready() {
    if (restored().is_kept()) {  // Its greeting comes after `keep`.
      idle_bytes_ = co_await driver_->finish_start();
      co_return Greeting();
    }
    const std::optional<Channel::Message> message = co_await receive_greeting();
    if (message && message->type == FrameType::failed) throw std::runtime_error(Failure::parse(message->payload).cause);
    if (message && message->type == FrameType::ready) idle_bytes_ = co_await driver_->finish_start();
    if (!idle_bytes_ || has_ended_) throw std::runtime_error("the sandbox ended before it was ready");
    co_return Greeting::parse(message->payload);
  }

  void open_egress(const Executor& executor, const std::vector<std::string>& network) {
    egress_ = std::make_unique<Egress>(executor, channel_, network);
  }

  void open_direct_network(const Greeting& greeting) {
    if (!egress_) return;
    if (greeting.has_direct_network) egress_->serve_direct_network();
    if (!greeting.network_failure.empty()) warn_of_proxy_only(greeting.network_failure);
  }

  void on_denial(const std::function<void(Denial)>& denied) override {
    if (egress_) egress_->on_denial(denied);
  }

  void use_credentials(const CredentialSource& source) override {
    if (egress_) egress_->context().credentials = source;
  }

  void set_network(const NetworkFilter& filter, const Credentials& own, const SocksProxy& proxy) override {
    if (!egress_) return;
    egress_->context().own_credentials = own;
    egress_->context().set_route(filter, proxy);
  }

  std::unique_ptr<Process> start(const ProcessSpec& spec) override { return start_guest_process(route(), spec); }

  Task<Kept> keep(KeepRequest request) override {
    const std::string secret = random_hex(64);
    Kept kept = co_await driver_->keep(request, secret);
    if (restored().is_kept()) co_return kept;  // Its guest was kept before the snapshot.
    PayloadWriter payload;
    payload.number(kept.ends_unseen ? std::max(1, whole_seconds(request.longest_gap)) : 0).text(secret);
    Channel::Stream stream(channel_);
    stream.send(FrameType::keep, payload.text(request.restores_files ? replaceable_folder_ : "").bytes());
    const TimeLimit checks = check_answers();
    const std::optional<Channel::Message> answer = co_await stream.receive();
    if (!answer || answer->type != FrameType::end) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
    co_return kept;
  }

  Task<> save_files() override { return driver_->save_files(); }

  Task<bool> await_found() override { return driver_->await_found(); }

  Task<std::vector<AdoptedProcess>> adopt_processes() override {
    constexpr std::uint32_t kMostProcesses = 512;  // More than a sandbox may have of commands and contexts together.
    while (is_reconnecting_) co_await reconnected_.wait();  // The driver limits that time itself.
    const TimeLimit checks = check_answers();
    std::vector<AdoptedProcess> adopted;
    try {
      const std::optional<Channel::Message> message = co_await receive_greeting();
      const Greeting greeting = message ? Greeting::parse(message->payload) : Greeting();
      open_direct_network(greeting);
      adopted = co_await adopt_guest_processes(route(), std::min(greeting.adoptable, kMostProcesses));
    } catch (const ProtocolError&) {
      kill();
    }
    co_return adopted;
  }

  void let_go() override {
    is_let_go_ = true;
    channel_->hang_up();
    driver_->begin_letting_go();
  }

  Task<tl::expected<std::string, std::string>> read_file(std::string path, std::size_t most_bytes) override {
    Channel::Stream stream(channel_);
    stream.send(FrameType::get_file, PayloadWriter().number(static_cast<std::uint32_t>(most_bytes)).text(path).bytes());
    std::string content;
    try {
      while (const std::optional<Channel::Message> message = co_await stream.receive()) {
        if (message->type == FrameType::end) co_return content;
        if (message->type == FrameType::failed) co_return tl::make_unexpected(Failure::parse(message->payload).cause);
        // Reserve once, since growing a large string would copy it. Reserved pages take no memory until they are
        // written.
        if (std::cmp_greater(content.size(), kMiB)) content.reserve(most_bytes);
        content += message->payload;
        if (content.size() > most_bytes) throw ProtocolError("more data than was asked for");
      }
    } catch (const ProtocolError&) {
      kill();
    }
    co_return tl::make_unexpected("the sandbox has ended");
  }

  Task<int> out_of_memory_kills(bool is_suspected) override {
    constexpr std::string_view kCount = "\noom_kill ";
    const std::vector<std::string> paths = driver_->memory_event_files();
    for (std::size_t next = 0; is_suspected && next < paths.size(); ++next) {
      const std::string events = (co_await read_file(paths[next], kKiB)).value_or("");
      if (const auto at = events.find(kCount); at != std::string::npos) {
        int kills = 0;
        std::from_chars(events.data() + at + kCount.size(), events.data() + events.size(), kills);
        co_return kills;
      }
    }
    co_return co_await driver_->out_of_memory_kills(is_suspected);
  }

  Task<std::unique_ptr<ByteStream>> connect(int port, std::stop_token stop) override {
    return connect_to_port(channel_, *driver_, port, std::move(stop));
  }

  std::shared_ptr<Files> files(const FileUser& user) override { return make_guest_files(channel_, user); }
  [[nodiscard]] std::optional<Folders> moved_folders() const override { return driver_->moved_folders(); }
  [[nodiscard]] std::int64_t idle_bytes() const override { return idle_bytes_.value_or(0); }
  std::shared_ptr<UsageMonitor> make_monitor() override { return driver_->make_monitor(); }
  Task<> resize(const Limits& limits) override { return driver_->resize(limits); }
  Task<SandboxUsage> usage() override { return driver_->usage(); }
  [[nodiscard]] bool has_disk() const override { return driver_->has_disk(); }
  [[nodiscard]] bool has_root() const override { return driver_->has_root(); }
  [[nodiscard]] KeptMemory restored() const override { return driver_->restored(); }
  Checkpoints* checkpoints() override { return driver_->checkpoints(); }

  void on_lost(std::function<void()> lost) override { lost_ = std::move(lost); }
  void kill() override {
    if (!is_let_go_) driver_->kill();
  }

  Task<> set_frozen(bool is_frozen) override {
    note_frozen(is_frozen);
    return driver_->set_frozen(is_frozen);
  }

  void note_frozen(bool is_frozen) {
    if (stall_watch_) stall_watch_->set_frozen(is_frozen);
  }

  Task<> destroy() override {
    if (!is_let_go_) {
      driver_->kill_for_good();
      co_await driver_->set_frozen(false);  // On cgroup v1, a frozen process dies only once thawed.
    }
    if (egress_) co_await egress_->close();
    while (!has_ended_) co_await ended_.wait();
    Task<> last_step = is_let_go_ ? driver_->finish_letting_go() : driver_->remove();
    co_await std::move(last_step);
  }

 private:
  [[nodiscard]] ProcessRoute route() const { return {channel_, driver_->is_channel_private(), stall_watch_}; }
  [[nodiscard]] TimeLimit check_answers() const { return stall_watch_ ? stall_watch_->check_answers() : nullptr; }

  Task<std::optional<Channel::Message>> receive_greeting() {
    std::optional<Channel::Message> message;
    if (greeting_) message = co_await greeting_->receive();
    greeting_.reset();
    co_return message;
  }

  Task<> reconnect() {
    try {
      UniqueFd socket = co_await driver_->reconnect();
      channel_->connect(std::move(socket));
    } catch (const std::exception& error) {
      if (!is_let_go_) spdlog::warn("cannot adopt a sandbox: {}", error.what());
    }
    is_reconnecting_ = false;
    reconnected_.notify();
  }

  // Serves the channel until it ends. Reports the loss only after `await_end`, when the processes should be gone.
  Task<> serve() {
    if (is_reconnecting_) co_await reconnect();
    try {
      co_await channel_->serve();
    } catch (const ProtocolError& error) {
      spdlog::warn("killing a sandbox whose guest broke the protocol: {}", error.what());
    }
    kill();
    if (!is_let_go_) co_await driver_->await_end();
    channel_->close(driver_->may_have_lost_answers());
    has_ended_ = true;
    ended_.notify();
    if (lost_) lost_();
  }

  std::shared_ptr<Channel> channel_;
  std::optional<Channel::Stream> greeting_;  // Stream 0, until the guest's first frame has been taken from it.
  std::unique_ptr<SandboxDriver> driver_;
  std::string replaceable_folder_;  // The one that `keep` replaces when it restores files.
  std::unique_ptr<Egress> egress_;
  std::shared_ptr<StallWatch> stall_watch_;  // Only for a remote sandbox.
  std::optional<std::int64_t> idle_bytes_;
  std::function<void()> lost_;
  bool has_ended_ = false;
  bool is_let_go_ = false;
  bool is_reconnecting_ = false;
  Condition reconnected_;
  Condition ended_;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> build_and_connect(Task<UniqueFd> build,
                                                                 std::unique_ptr<SandboxDriver> driver,
                                                                 const Template& spec, std::stop_token stop) {
  UniqueFd channel;
  StartFailure failure;
  try {
    channel = co_await std::move(build);
  } catch (const std::exception& error) {
    failure.cause = error.what();
  }
  if (channel) co_return co_await connect_guest(std::move(channel), std::move(driver), spec, stop);
  co_await driver->remove();
  co_return tl::make_unexpected(std::move(failure));
}

std::unique_ptr<Sandbox> adopt_guest(const Executor& executor, std::unique_ptr<SandboxDriver> driver,
                                     const Template& spec, bool is_frozen) {
  auto sandbox = std::make_unique<GuestSandbox>(executor, UniqueFd(), std::move(driver), spec);
  sandbox->note_frozen(is_frozen);
  if (spec.has_proxy()) sandbox->open_egress(executor, spec.network);
  return sandbox;
}

Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect_guest(UniqueFd channel, std::unique_ptr<SandboxDriver> driver,
                                                             const Template& spec, std::stop_token stop) {
  const Executor executor = co_await asio::this_coro::executor;
  auto sandbox = std::make_unique<GuestSandbox>(executor, std::move(channel), std::move(driver), spec);
  StartFailure failure;
  try {
    const std::stop_callback on_stop(stop, [&sandbox] { sandbox->kill(); });
    const Greeting greeting = co_await sandbox->await_ready();
    if (spec.has_proxy()) sandbox->open_egress(executor, spec.network);
    sandbox->open_direct_network(greeting);
    co_return std::move(sandbox);
  } catch (const std::exception& error) {
    failure.cause = error.what();
  }
  if (co_await sandbox->out_of_memory_kills(/*is_suspected=*/false) > 0)
    failure.cause = "it ran out of memory while starting: raise memory_mib";
  co_await sandbox->destroy();
  co_return tl::make_unexpected(std::move(failure));
}

}  // namespace sandfleet
