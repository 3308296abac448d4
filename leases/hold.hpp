#pragma once

#include <memory>

#include "guest/layout.hpp"
#include "leases/ending.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {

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

  void end(EndReason reason);

 private:
  // A copy keeps the sandbox from being torn down under a call that is waiting.
  [[nodiscard]] std::shared_ptr<Lease> held() const;

  Executor executor_;
  Clock& clock_;
  Meter& meter_;
  std::shared_ptr<Lease> lease_;
  Template spec_;  // With the work folder that the sandbox really has.
  std::string payload_folder_{layout::kPayload};
  double earlier_usd_ = 0;
  int known_kills_ = 0;
  bool is_paused_ = false;
  bool is_switching_ = false;
  Condition switched_;
};

}  // namespace sandfleet
