// What really happens in a simulation, as the backends and the clients see it. It outlasts each daemon.
#pragma once

#include <fmt/core.h>

#include <deque>
#include <map>
#include <random>
#include <set>

#include "core/run.hpp"
#include "tests/support/fake_backend.hpp"
#include "tests/support/ledger_file.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/pending.hpp"

namespace sandfleet::test {

using namespace std::chrono_literals;

inline constexpr int kMostOnHost = 4;
inline constexpr int kMostInCloud = 3;
inline constexpr int kMostCreatesASecond = 2;
inline constexpr int kMostQueued = 6;
inline constexpr const char* kLimitedTenant = "limited";
inline constexpr int kMostOfLimitedTenant = 2;
inline constexpr const char* kThriftyTenant = "thrifty";
inline constexpr double kThriftyUsdPerMonth = 3;
inline constexpr const char* kFrugalTenant = "frugal";
inline constexpr double kFrugalUsdPerMonth = 0.001;  // About a quarter of a minute of one sandbox on the host.
inline constexpr Duration kTimeout = 4s;
inline constexpr Duration kLongestLife = 90s;
inline constexpr Duration kLongestGap = 30s;
inline constexpr Duration kWorkerLatency = 20ms;
inline constexpr Duration kSlowTeardown = 3s;
inline constexpr double kCloudUsdPerSecond = 1;
inline constexpr Duration kUsualLatency = 200ms;  // The most that a sound call to the cloud takes, each way.

// The standard's distributions differ between libraries, and a seed must not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  int below(std::int64_t limit) { return static_cast<int>(engine_() % limit); }
  bool percent(int chance) { return below(100) < chance; }
  Duration up_to(Duration most) { return Duration(below(most.count() + 1)); }

 private:
  std::mt19937_64 engine_;
};

struct RunningCommand {
  int pid = 0;
  std::string note;
  Instant began;
  bool was_frozen = false;
};

// What a sandbox on the host and one in the cloud have in common. It matters only once the sandbox is kept.
struct KeptSandbox {
  [[nodiscard]] bool has_live_guest() const { return guest == nullptr || !guest->is_dead || guest->is_let_go; }

  std::string name;
  FakeGuest* guest = nullptr;     // As the present daemon sees it.
  std::optional<Instant> struck;  // On the host: when a fault or a stop ended its processes.
  bool is_frozen = false;
  std::optional<RunningCommand> command;
};

struct HostSandbox : KeptSandbox {
  [[nodiscard]] bool is_running() const { return !ended && has_live_guest(); }

  Instant began;
  std::optional<Instant> ended;
  Duration unwatched{};  // From its end to that of a daemon which had let it go, and whose heartbeats went on.
};

// What the worker holds besides its sandboxes. A killed worker leaves it all to the next.
struct WorkerState {
  std::set<std::string> saved;
  std::map<SandboxId, WallTime> ends;
  std::unique_ptr<Alarm> deadline;  // Set while there is no daemon.
};

struct CloudSandbox : KeptSandbox {
  [[nodiscard]] bool is_alive(Instant now) const { return now < ends; }
  [[nodiscard]] bool is_running(Instant now) const { return is_alive(now) && !has_guest_ended && has_live_guest(); }

  SandboxId label = 0;
  std::string template_name;
  Instant ordered;
  Instant began;
  Instant expires;
  Instant ends;                     // At its expiry, unless it is removed.
  bool is_disturbed = false;        // A fault or a restart has kept the daemon from seeing its end at once.
  bool is_between_daemons = false;  // It is kept, and no daemon has adopted it since the last one ended.
  bool has_guest_ended = false;
  std::unique_ptr<Alarm> expiry;
};

struct Request {
  std::string tenant;
  int life = 0;  // Of the daemon that it went to.
  std::stop_source cancel;
  std::optional<Pending<OrRefusal<RunResult>>> answer;
  bool is_over_budget = false;  // By what its tenant had been told of its costs.
  int executions = 0;
  FakeGuest* running_in = nullptr;
};

// From a daemon's last commit to its death. The ledger cannot know what happened then.
struct Blackout {
  Instant from;
  Instant until;
};

struct World {
  World(std::uint64_t seed, std::function<void()> settle) : dice(seed), clock(std::move(settle)) {}

  // Whether to inject that fault now.
  bool fault(const char* name, int percent) { return has_faults && dice.percent(percent) && ++events[name] > 0; }

  void check(bool holds, const std::string& otherwise) {
    if (!holds) violations.push_back(otherwise);
  }

  // The running sandbox that is kept under that name, or null.
  [[nodiscard]] KeptSandbox* holder_of(const std::string& name) {
    for (auto& [id, sandbox] : on_host) {
      if (sandbox.name == name && sandbox.is_running()) return &sandbox;
    }
    for (auto& [id, sandbox] : in_cloud) {
      if (sandbox.name == name && sandbox.is_running(clock.now())) return &sandbox;
    }
    return nullptr;
  }

  [[nodiscard]] KeptSandbox& sandbox_of(const FakeGuest& guest) {
    for (auto& [id, sandbox] : in_cloud) {
      if (sandbox.guest == &guest) return sandbox;
    }
    return on_host.at(guest.id);
  }

  // Joins a sandbox to the guest by which a new daemon sees it.
  void note_adoption(KeptSandbox& sandbox, FakeGuest& guest) {
    check(sandbox.guest == nullptr, fmt::format("sandbox {} was adopted twice", guest.id));
    sandbox.guest = &guest;
    sandbox.is_frozen = guest.is_frozen;
    if (!sandbox.command) return;
    ++events["an adopted command"];
    guest.processes.resize(sandbox.command->pid);
    guest.note = sandbox.command->note;
  }

  Dice dice;
  ManualClock clock;
  WallTime true_time_at_boot = clock.to_wall_time({});  // The cloud's clock takes no part in the host's steps.
  LedgerFile ledger;
  std::string records_path = ledger.beside("sandboxes.db");
  double cloud_budget_usd = 0;
  std::vector<Duration> skews;  // Of the host's clock from the cloud's, after each step.
  bool has_faults = true;

  std::map<SandboxId, HostSandbox> on_host;
  WorkerState worker;
  std::set<std::string> destroyed;  // The long-lived sandboxes that a fault has given a daemon cause to end.
  Blackout last_end;                // Of the last daemon, also if it stopped in order.
  std::map<std::string, CloudSandbox> in_cloud;
  std::map<SandboxId, bool> was_surely_refused;  // For each that the daemon asked the cloud for.
  std::deque<Request> requests;                  // A run's code is its place here.
  std::map<int, Blackout> crashes;               // By the daemon's life, from 1, which is its session in the ledger.
  std::map<std::string, int> events;
  std::vector<std::string> violations;
};

}  // namespace sandfleet::test
