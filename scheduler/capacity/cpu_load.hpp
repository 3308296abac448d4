#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "scheduler/program_clock.hpp"

namespace sandfleet {

// How much CPU a site's leased sandboxes ask for. It tells the scheduler when to hold back a tenant's further runs,
// and takes the time that a program waited for a core off that program's clock. Each SiteState owns one.
//
// Short runs are never measured: sampling goes on only while the leases' limits add up to more than the host has, and
// some run or call is being timed. Long-lived sandboxes that are asleep between calls are sampled in turns, and looked
// at for nothing else, so that thousands cost no more than a few.
class CpuLoad {
 public:
  // With no `cores` it admits everything. `on_sample` is called after each round of measurements.
  CpuLoad(Executor executor, Clock& clock, double cores, std::function<void()> on_sample);

  // Whether another of the tenant's runs may begin now.
  [[nodiscard]] bool admits_run(const std::string& tenant) const;

  // For each tenant whose runs keep all the cores busy, the most of its waiting runs that could be admitted at once.
  [[nodiscard]] std::map<std::string, int> most_admissions() const;

  // `sandbox` must last until `remove`.
  void add(SandboxId id, Sandbox& sandbox, std::string tenant, double cpu_limit, bool is_run,
           std::shared_ptr<ProgramClock> time);
  void remove(SandboxId id);

  // Call when a run or a call in that sandbox begins to be timed.
  void begin_timing(SandboxId id);

  [[nodiscard]] bool is_sampling() const { return is_sampling_; }

 private:
  struct Entry {
    Sandbox* sandbox = nullptr;
    std::string tenant;
    double cpu_limit = 0;
    bool is_run = false;
    std::shared_ptr<ProgramClock> time;
    std::shared_ptr<UsageMonitor> monitor;  // Made for the first sample.
    double demand = 0;                      // In cores. A guess until the first sample.
    Instant last_busy;
    Instant next_sample;
    Instant counted_until;  // How far its clock has been corrected.
  };

  [[nodiscard]] bool has_reason_to_sample() const;
  [[nodiscard]] std::vector<SandboxId> take_due_samples(Instant now);
  Task<> sample_all();
  Task<> sample(SandboxId id);
  void correct_clocks();

  Executor executor_;
  Clock& clock_;
  double cores_;
  std::function<void()> on_sample_;
  std::map<SandboxId, Entry> entries_;
  std::map<SandboxId, Entry*> active_;  // The runs, and the sandboxes that are being timed or have a demand.
  SandboxId last_turn_ = 0;
  double all_limits_ = 0;  // The sum of the leases' CPU limits.
  double all_demand_ = 0;
  std::unique_ptr<Alarm> next_round_;
  Instant last_round_;
  bool is_round_due_ = false;
  bool is_sampling_ = false;
};

}  // namespace sandfleet
