// Sandboxes' time and runs, added up.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "core/sandbox.hpp"
#include "store/histogram.hpp"

namespace sandfleet {

struct Usage {
  struct InState {
    Duration time{};
    double usd = 0;
  };

  std::int64_t runs = 0;
  std::int64_t warm_runs = 0;
  std::array<InState, kStateNames.size()> states;
  Histogram wait;
  Histogram run;
  Histogram latency;  // Each run's wait and run together.

  [[nodiscard]] InState& in(SandboxState state) { return states.at(static_cast<std::size_t>(state)); }
  [[nodiscard]] const InState& in(SandboxState state) const { return states.at(static_cast<std::size_t>(state)); }
  [[nodiscard]] double usd() const;
  [[nodiscard]] bool is_empty() const;

  // With a `sign` of -1, takes out what was added before.
  void add(const Usage& other, int sign = 1);
};

// What usage is charged to. The tenant and the tool are empty for time that belongs to a pool.
struct Account {
  std::string template_name;
  std::string backend;
  double vcpus = 0;
  std::int64_t memory_bytes = 0;
  std::string tenant;
  std::string tool;

  auto operator<=>(const Account&) const = default;
};

struct UsageKey {
  WallTime period;  // The period's start.
  Account account;
  std::optional<std::string> label;  // The value of the label that was asked for.

  auto operator<=>(const UsageKey&) const = default;
};

using UsageByKey = std::map<UsageKey, Usage>;

}  // namespace sandfleet
