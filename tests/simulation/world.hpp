// What really happens in a simulation, as the backends and the clients see it. It outlasts each daemon.
#pragma once

#include <fmt/core.h>

#include <deque>
#include <map>
#include <random>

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

struct HostSandbox {
  Instant began;
  std::optional<Instant> ended;
};

struct CloudSandbox {
  [[nodiscard]] bool is_alive(Instant now) const { return now < ends; }

  SandboxId label = 0;
  std::string template_name;
  Instant ordered;
  Instant began;
  Instant expires;
  Instant ends;               // At its expiry, unless it is removed.
  bool is_disturbed = false;  // A fault or a restart has kept the daemon from seeing its end at once.
  FakeGuest* guest = nullptr;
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

  Dice dice;
  ManualClock clock;
  WallTime true_time_at_boot = clock.to_wall_time({});  // The cloud's clock takes no part in the host's steps.
  LedgerFile ledger;
  double cloud_budget_usd = 0;
  std::vector<Duration> skews;  // Of the host's clock from the cloud's, after each step.
  bool has_faults = true;

  std::map<SandboxId, HostSandbox> on_host;
  std::map<std::string, CloudSandbox> in_cloud;
  std::map<SandboxId, bool> was_surely_refused;  // For each that the daemon asked the cloud for.
  std::deque<Request> requests;                  // A run's code is its place here.
  std::map<int, Blackout> crashes;               // By the daemon's life, from 1, which is its session in the ledger.
  std::map<std::string, int> events;
  std::vector<std::string> violations;
};

}  // namespace sandfleet::test
