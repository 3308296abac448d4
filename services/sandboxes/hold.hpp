#pragma once

#include <memory>
#include <stop_token>

#include "guest/layout.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/ending.hpp"

namespace sandfleet {

class MemoryGrants;

// Marks a call that may need its sandbox's whole memory limit, for as long as it is kept.
using CallReservation = std::shared_ptr<const void>;

// A lease as its commands and contexts share it. They may outlive it, and its calls then throw Refused.
class Hold {
 public:
  Hold(Executor executor, Clock& clock, Meter& meter, Lease lease);

  [[nodiscard]] const Executor& executor() const { return executor_; }
  [[nodiscard]] Clock& clock() const { return clock_; }
  [[nodiscard]] const Template& spec() const { return spec_; }
  [[nodiscard]] std::string payload_path(std::string_view usual) const { return layout::moved(usual, payload_folder_); }
  [[nodiscard]] bool has_ended() const { return !lease_; }
  [[nodiscard]] bool is_paused() const { return is_paused_; }
  [[nodiscard]] double cost_usd() const;
  [[nodiscard]] DenialMark denial_mark() const { return lease_ ? lease_->denial_mark() : 0; }
  [[nodiscard]] std::vector<Denial> denials(DenialMark since) const {
    return lease_ ? lease_->denials(since) : std::vector<Denial>();
  }

  [[nodiscard]] Sandbox& sandbox() const { return held()->sandbox(); }

  // Whether a process was killed for want of memory since this was last asked.
  [[nodiscard]] Task<bool> ran_out_of_memory();

  // False if it was so already.
  [[nodiscard]] Task<bool> set_paused(bool is_paused);

  [[nodiscard]] SandboxId ledger_id() const { return held()->id(); }
  [[nodiscard]] Instant latest_end() const { return held()->latest_end(); }
  [[nodiscard]] bool is_out_of_budget() const { return held()->is_out_of_budget(); }

  // For the timeouts of commands and cells.
  [[nodiscard]] Clock& program_clock() const { return held()->program_clock(); }
  [[nodiscard]] ProgramClock::Stop stop_timeouts() const { return lease_ ? lease_->program_clock().stop() : nullptr; }

  // From now on its memory is reserved through `grants`, which must last until `end`.
  void use_grants(MemoryGrants& grants) { grants_ = &grants; }

  // These two wait for memory on a host that is short of it: see MemoryGrants.
  [[nodiscard]] Task<CallReservation> reserve_for_call(std::stop_token stop) const;
  [[nodiscard]] Task<> await_unstalled() const;

  // A stalled sandbox is frozen until the host has room for it to grow. Unlike a pause, that is not the client's doing.
  [[nodiscard]] bool is_stalled() const { return is_stalled_; }
  [[nodiscard]] Task<> set_stalled(bool is_stalled);

  void end(EndReason reason);

  // A copy keeps the sandbox from being torn down under a call that is waiting.
  [[nodiscard]] std::shared_ptr<Lease> held() const;

 private:
  Executor executor_;
  Clock& clock_;
  Meter& meter_;
  std::shared_ptr<Lease> lease_;
  Template spec_;  // With the work folder that the sandbox really has.
  std::string payload_folder_{layout::kPayload};
  double earlier_usd_ = 0;
  int known_kills_ = 0;
  MemoryGrants* grants_ = nullptr;
  bool is_paused_ = false;
  bool is_stalled_ = false;
  ProgramClock::Stop clock_stop_;  // While it is paused or stalled.
  bool is_switching_ = false;
  Condition switched_;
};

}  // namespace sandfleet
