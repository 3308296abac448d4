#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/calendar.hpp"
#include "core/trace.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {

// The past leases in a ledger as a trace, for planning. Only leases whose detail rows are still kept are included.
struct Demand {
  Trace trace;     // When each lease was asked for, how long it was held, and its sandbox's size.
  Period covered;  // The part of the range for which the ledger has detail rows. The trace starts with it.
};

struct LedgerRun {
  std::string template_name;
  std::string backend;
  double vcpus = 0;  // The sandbox's size: the template's limits, or in a cloud what the provider gave.
  std::int64_t memory_bytes = 0;
  Duration duration{};
};

// An empty `template_name` means every template. `size_of` gives each run's size in the trace, and `on_progress` is
// called now and then. Blocks, and throws on failure.
[[nodiscard]] Demand read_demand(const LedgerSnapshot& ledger, Period range, const std::string& template_name,
                                 const std::function<Trace::Size(const LedgerRun&)>& size_of,
                                 const std::function<void()>& on_progress = {});

}  // namespace sandfleet
