#include "daemon/daemon.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/use_future.hpp>
#include <filesystem>

#include "api/http/server.hpp"
#include "api/routes.hpp"
#include "async/sleep.hpp"
#include "async/system_clock.hpp"
#include "backends/local/local_backend.hpp"
#include "backends/local/local_volumes.hpp"
#include "backends/local/worker_images.hpp"
#include "daemon/config/mount_check.hpp"
#include "daemon/config/placement.hpp"
#include "daemon/data_folder.hpp"
#include "daemon/images_in_use.hpp"
#include "daemon/learned_traffic_files.hpp"
#include "daemon/settings.hpp"
#include "daemon/site_set.hpp"
#include "daemon/survivors.hpp"
#include "daemon/template_secrets.hpp"
#include "scheduler/scheduler.hpp"
#include "services/builds/build_service.hpp"
#include "services/runs/run_service.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"
#include "services/sandboxes/volume_store.hpp"
#include "services/tools/tool_service.hpp"

namespace sandfleet {
namespace {

constexpr Duration kSaveLearnedEvery = std::chrono::seconds(30);
constexpr Duration kAcknowledgeEndsEvery = std::chrono::seconds(5);

DataFolder claim_folder(const std::string& path) {
  DataFolder folder(path);
  folder.claim_with_ledger();
  return folder;
}

Config with_checked_mounts(Config config, const std::string& data_dir) {
  check_mounts(config, DataFolder(data_dir).path());
  return config;
}

// The data folder may have been moved, or restored from a backup, since the records were written.
Records in_this_folder(Records records, const DataFolder& folder) {
  for (Template* spec : records.specs()) {
    for (std::string* path : {&spec->root, &spec->packages}) {
      const std::string moved = folder.templates_path() + "/" + built_folder_in(*path).value_or("");
      if (built_folder_in(*path) && std::filesystem::exists(moved)) *path = moved;
    }
  }
  return records;
}

// Browsers and curl take every name below `localhost` for this machine.
SandboxDomain local_domain(const std::string& url) {
  return {.port = url.substr(url.rfind(':')), .is_https = url.starts_with("https:")};
}

// There can be thousands of templates, and the scheduler has its own copy of them.
Config without_templates(Config config) {
  config.templates = std::vector<Template>();
  return config;
}

}  // namespace

// The members are declared in the order in which they depend on one another.
class Daemon::Parts {
 public:
  Parts(const Config& config, const std::string& data_dir, std::optional<std::string> admin_key)
      : drain_notice_(config.drain_notice),
        drain_time_(config.drain_time),
        at_start_(without_templates(config)),
        folder_(claim_folder(data_dir)),
        name_(config.name.empty() ? folder_.read_or_create_installation().substr(0, 6) : config.name),
        host_(host_settings(config)),
        worker_(executor_, clock_, worker_options(config, folder_.path(), host_)),
        held_(run_now(worker_.open())),
        server_(executor_, clock_, config.listen, http_limits(config, host_), config.tls, std::move(held_.listener)),
        address_{server_.url(), admin_key ? std::move(*admin_key) : folder_.read_or_create_key()},
        local_(make_checked_backend(config)),
        records_(executor_, clock_, checked_records_path(folder_.sandboxes_path(), worker_.inventory())),
        inherited_(in_this_folder(records_.read_all(), folder_)),
        ledger_(ledger_settings(config, folder_.ledger_path(), host_), clock_.wall_time(),
                find_survivors(inherited_, worker_.inventory())),
        ledger_queue_(executor_, clock_, ledger_),
        meter_(clock_, ledger_queue_, ledger_, config.costs.calendar),
        sites_(config, {executor_, clock_, meter_, *local_, host_, folder_.read_or_create_installation()},
               ledger_.opening_balance()),
        learned_files_(folder_.path()),
        scheduler_(executor_, clock_, sites_.all(), meter_, templates_with_secrets(config, folder_),
                   scheduler_settings(config), learned_files_.read()),
        runs_(clock_, scheduler_, ledger_queue_),
        volumes_({executor_, clock_, scheduler_, ledger_queue_, records_}, meter_, *volume_disks_, name_,
                 config.volumes),
        sandboxes_({executor_, clock_, scheduler_, ledger_queue_, records_, config.worker.longest_gap, &volumes_},
                   name_, config.leases),
        snapshots_({executor_, clock_, scheduler_, ledger_queue_, records_}, meter_, name_, config.snapshots),
        images_(make_worker_images(executor_, worker_, [this] { return images_in_use(at_start_.file, folder_); })),
        builds_({executor_, clock_, scheduler_, sandboxes_, snapshots_, *images_}, folder_.path(), config.images),
        tools_(executor_, {clock_, ledger_queue_, scheduler_, runs_, sandboxes_, snapshots_}, config.tools),
        mcp_origins_(config.tools.mcp_origins) {
    remove_unclaimed();
    volumes_.adopt(std::exchange(inherited_.volumes, {}), ledger_.opening_balance());
    snapshots_.adopt(std::exchange(inherited_.snapshots, {}), ledger_.opening_balance());
    tools_.adopt_sessions();
    sandboxes_.adopt(std::exchange(inherited_.sandboxes, {}), ledger_.opening_balance(), worker_.inventory().saved);
    builds_.end_leftover_sandboxes();
    if (sandboxes_.count() > 0) spdlog::info("took over {} long-lived sandboxes", sandboxes_.count());
    routes_ = make_routes({clock_,
                           scheduler_,
                           runs_,
                           sandboxes_,
                           snapshots_,
                           builds_,
                           volumes_,
                           tools_,
                           ledger_queue_,
                           folder_.ledger_path(),
                           config.costs.calendar,
                           config.prices,
                           reloads_,
                           sites_.budget(),
                           giving_up_.get_token(),
                           name_,
                           terms_for_comparison(config),
                           mcp_origins_,
                           config.sandbox_domain.value_or(local_domain(address_.url)),
                           !config.tls.key.empty()},
                          address_.key);
    runs_.set_logging(config.logs_runs);
    worker_.share_listener(server_.listener());
    server_.serve(*routes_, std::move(held_.connections));
    acknowledging_ = clock_.after(kAcknowledgeEndsEvery, [this] { acknowledge_ends(); });
    saving_ = clock_.after(kSaveLearnedEvery, [this] { save_learned(); });
    spdlog::info("listening on {}, with data in {}, as {}", address_.url, folder_.path(), name_);
    if (!admin_key) spdlog::info("the API key is in {}", folder_.key_path());
  }

  [[nodiscard]] const DaemonAddress& address() const { return address_; }

  [[nodiscard]] std::vector<std::string> lacks() const { return worker_.abilities().lacks; }

  void handle_signals(std::function<Config()> read_config) {
    read_config_ = std::move(read_config);
    signals_.add(SIGHUP);
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
    await_signal();
  }

  void run() {
    folder_.publish_url(address_.url);
    loop_.run();
  }

  void post_stop() {
    asio::post(loop_, [this] { stop(Departure::end); });
  }

 private:
  // Runs the event loop until `task` is done. For the steps of the start.
  template <typename Result>
  Result run_now(Task<Result> task) {
    std::future<Result> result = asio::co_spawn(loop_, std::move(task), asio::use_future);
    while (result.wait_for(Duration(0)) != std::future_status::ready) loop_.run_one();
    return result.get();
  }

  // A daemon in a pod can have no local sandboxes. That is an error only if a template needs them. A worker that has
  // sandboxes has shown that it can make them.
  std::unique_ptr<Backend> make_checked_backend(const Config& config) {
    std::unique_ptr<Backend> backend = make_local_backend(executor_, clock_, worker_);
    try {
      if (const auto& failure = worker_.abilities().failure) throw std::runtime_error(*failure);
      if (worker_.inventory().running.empty()) run_now(check_local_backend(*backend));
    } catch (const std::exception& error) {
      const auto needs_it = [](const Template& spec) { return std::ranges::count(spec.backends, "local") > 0; };
      if (!config.is_local_optional && std::ranges::any_of(config.templates, needs_it)) throw;
      spdlog::info("this machine can have no local sandboxes, and no template needs them");
      worker_.note_failure(error.what());
    }
    return backend;
  }

  void remove_unclaimed() {
    const Unclaimed unclaimed = find_unclaimed(inherited_, worker_.inventory(), ledger_.opening_balance().kept);
    for (const SandboxId id : unclaimed.sandboxes) worker_.remove_sandbox(id);
    for (const std::string& name : unclaimed.files) {
      spdlog::info("discarding the files of {}, which is no sandbox, snapshot or volume any more", name);
      worker_.discard_files(name);
    }
  }

  // The last commit has every end that the worker had counted a whole period before.
  void acknowledge_ends() {
    acknowledging_->set(clock_.now() + kAcknowledgeEndsEvery);
    if (const auto committed = ledger_queue_.committed_until())
      worker_.forget_ends_before(*committed - kAcknowledgeEndsEvery);
  }

  void await_signal() {
    signals_.async_wait([this](const boost::system::error_code& error, int number) {
      if (error) return;
      if (number == SIGHUP) {
        reload();
      } else {
        stop(number == SIGINT ? Departure::stop : Departure::restart);
      }
      await_signal();
    });
  }

  // A reload that would break a working template is refused, like one with a syntax error.
  void refuse_to_break(const Template& spec) const {
    sites_.check_isolation(spec);
    if (!spec.fault.empty()) return;  // A sandbox can cause a fault, and must not hold up a reload by that.
    const std::optional<std::string> obstacle = scheduler_.find_obstacle(spec);
    const OrRefusal<const Template*> old = scheduler_.find_template(spec.name);
    if (!obstacle || !old || scheduler_.find_obstacle(**old)) return;
    throw std::runtime_error(fmt::format("template {} would stop working: {}", spec.name, *obstacle));
  }

  std::optional<Config> read_config() {
    try {
      Config config = read_config_();
      weigh_clouds(config, at_start_);
      check_mounts(config, folder_.path());
      config.templates = templates_with_secrets(config, folder_);
      for (const Template& spec : config.templates) refuse_to_break(spec);
      server_.read_certificate_again();
      return config;
    } catch (const std::exception& error) {
      spdlog::error("not reloaded, so the config stays as it was: {}", error.what());
      reloads_.error = error.what();
      return std::nullopt;
    }
  }

  void reload() {
    const std::optional<Config> config = drain_deadline_ ? std::nullopt : read_config();
    if (!config) return;
    for (const auto& [key, written] : config->restart_only_settings) {
      if (written != at_start_.restart_only_settings[key])
        spdlog::warn("the change to {} takes effect only at a restart", key);
    }
    drain_notice_ = config->drain_notice;
    drain_time_ = config->drain_time;
    runs_.set_logging(config->logs_runs);
    scheduler_.reload(config->templates, scheduler_settings(*config));
    sites_.budget().set_caps(config->budget);
    sandboxes_.reload(config->leases);
    snapshots_.reload(config->snapshots);
    builds_.reload(config->images);
    volumes_.reload(config->volumes);
    tools_.reload(config->tools);
    mcp_origins_ = config->tools.mcp_origins;
    reloads_ = {.count = reloads_.count + 1};
    spdlog::info("reloaded the config");
  }

  void save_learned() {
    saving_->set(clock_.now() + kSaveLearnedEvery);
    spawn(executor_, learned_files_.write(scheduler_.learned_traffic()));
  }

  // A load balancer needs time to see that /readyz fails, so work is still taken until the notice is over.
  void stop(Departure how) {
    departure_ = std::max(departure_, how);
    if (drain_deadline_) return cut_drain_short();
    spdlog::info("draining, for at most {} s", to_seconds(drain_notice_ + drain_time_));
    drain_deadline_ = clock_.after(drain_notice_ + drain_time_, [this] { cut_drain_short(); });
    scheduler_.announce_drain();
    server_.stop_keeping_connections();
    spawn(executor_, shut_down());
  }

  // The sandboxes go first, so that the cancelled requests do not kill their commands.
  void cut_drain_short() {
    builds_.depart();
    sandboxes_.depart(departure_);
    giving_up_.request_stop();
    server_.cancel_requests();
  }

  Task<> shut_down() {
    saving_.reset();
    LearnedTraffic learned = scheduler_.learned_traffic();  // Taken before the drain, which would look like a lull.
    if (drain_notice_ > Duration(0)) co_await sleep(clock_, drain_notice_, giving_up_.get_token());
    builds_.depart();
    std::function<void(UniqueFd)> pass_on = [this](UniqueFd connection) {
      if (departure_ == Departure::restart) worker_.leave_connection(std::move(connection));
    };
    co_await server_.drain(std::move(pass_on));
    co_await builds_.await_end();
    sandboxes_.depart(departure_);
    snapshots_.depart();
    volumes_.depart();
    co_await scheduler_.drain();
    co_await tools_.drain();
    co_await learned_files_.write(std::move(learned));
    folder_.withdraw_url();
    co_await server_.close();
    const Sites sites = sites_.all();
    for (Site* site : sites) co_await site->unprovision();
    acknowledging_.reset();
    const auto written = co_await meter_.finish();
    // The end of a container's first process kills every other, so the worker must save its sandboxes before that.
    const bool stops_worker = departure_ != Departure::restart || ::getpid() == 1;
    co_await worker_.close(stops_worker);
    co_await records_.finish();
    if (!written) throw std::runtime_error("the last rows could not be written to the ledger: " + written.error());
    spdlog::info("stopped");
    loop_.stop();
  }

  asio::io_context loop_{/*concurrency_hint=*/1};
  Executor executor_ = loop_.get_executor();
  SystemClock clock_{executor_};
  asio::signal_set signals_{loop_};
  Duration drain_notice_;
  Duration drain_time_;
  std::unique_ptr<Alarm> drain_deadline_;
  Departure departure_ = Departure::restart;
  std::function<Config()> read_config_;
  Config at_start_;
  ReloadStatus reloads_;
  DataFolder folder_;
  std::string name_;
  HostSettings host_;
  WorkerLink worker_;
  HeldSockets held_;  // Until the server has taken them.
  HttpServer server_;
  DaemonAddress address_;
  std::stop_source giving_up_;
  std::unique_ptr<Backend> local_;
  std::unique_ptr<VolumeDisks> volume_disks_ = make_local_volumes(executor_, clock_, worker_);
  RecordQueue records_;
  Records inherited_;  // Until they are adopted.
  Ledger ledger_;
  LedgerQueue ledger_queue_;
  Meter meter_;
  SiteSet sites_;
  LearnedTrafficFiles learned_files_;
  std::unique_ptr<Alarm> saving_;
  std::unique_ptr<Alarm> acknowledging_;
  Scheduler scheduler_;
  RunService runs_;
  VolumeStore volumes_;
  SandboxService sandboxes_;
  SnapshotStore snapshots_;
  std::unique_ptr<ImageMaker> images_;
  BuildService builds_;
  ToolService tools_;
  std::vector<std::string> mcp_origins_;
  std::unique_ptr<HttpHandler> routes_;
};

Daemon::Daemon(const Config& config, const std::string& data_dir, std::optional<std::string> admin_key)
    : parts_(std::make_unique<Parts>(on_this_machine(with_checked_mounts(config, data_dir)), data_dir,
                                     std::move(admin_key))) {}

Daemon::~Daemon() = default;

const DaemonAddress& Daemon::address() const { return parts_->address(); }

void Daemon::handle_signals(std::function<Config()> read_config) { parts_->handle_signals(std::move(read_config)); }

std::vector<std::string> Daemon::lacks() const { return parts_->lacks(); }
void Daemon::run() { parts_->run(); }

void Daemon::stop() { parts_->post_stop(); }

}  // namespace sandfleet
