// What only some sites can do. A site implements the interfaces that apply to it, and returns each from the matching
// accessor of Site.
#pragma once

#include <optional>
#include <string>

#include "core/outcome.hpp"
#include "core/sandbox.hpp"
#include "core/template.hpp"

namespace sandfleet {

// The site limits starts by their rate and by a budget.
class StartLimits {
 public:
  virtual ~StartLimits() = default;

  // How many sandboxes may be started right now without passing the rate limit.
  [[nodiscard]] virtual int starts_allowed() const = 0;

  // When the rate limit will next allow a start.
  [[nodiscard]] virtual Instant next_start_at() const = 0;

  // Counts one start against the rate limit.
  virtual void note_start() = 0;

  // The refusal to give if the budget has no money for another of the template's sandboxes.
  [[nodiscard]] virtual std::optional<Refusal> budget_refusal(const Template& spec) const = 0;
};

// The site itself ends each sandbox after some time, so that none outlives a dead daemon for long.
class SandboxExpiry {
 public:
  virtual ~SandboxExpiry() = default;

  // Whether an unused sandbox has enough life left to be handed out.
  [[nodiscard]] virtual bool will_outlast_run(SandboxId id) const = 0;

  // The last moment to which the sandbox can be kept.
  [[nodiscard]] virtual Instant latest_end(SandboxId id) const = 0;

  // Whether the budget refused to pay for more of the sandbox's life, which explains its loss.
  [[nodiscard]] virtual bool is_out_of_budget(SandboxId /*id*/) const { return false; }
};

// The site is reached over the internet.
class RemoteLink {
 public:
  virtual ~RemoteLink() = default;

  // Whether the site answers, as far as is known without starting anything.
  [[nodiscard]] virtual bool is_reachable() const = 0;

  // The time that the distance adds to each lease.
  [[nodiscard]] virtual Duration round_trip() const = 0;
};

// The site has a scheduler of its own, in which a start can wait for room that `capacity` does not show.
class StartQueue {
 public:
  virtual ~StartQueue() = default;

  // Why starts of the template are waiting there, if some are.
  [[nodiscard]] virtual std::optional<std::string> shortage(const Template& spec) const = 0;
};

}  // namespace sandfleet
