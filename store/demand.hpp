#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/calendar.hpp"
#include "core/trace.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {

// The leases whose detail rows a ledger still has.
struct Demand {
  Trace trace;     // When each was asked for, how long it was held, and its sandbox's size.
  Period covered;  // The part of the range for which the ledger has detail rows. The trace starts with it.
  double largest_vcpus = 0;
  std::int64_t largest_memory_bytes = 0;
};

// Of every template if `template_name` is empty. `on_progress` is called now and then. Blocks, and throws on failure.
[[nodiscard]] Demand read_demand(const LedgerSnapshot& ledger, Period range, const std::string& template_name,
                                 const std::function<void()>& on_progress = {});

}  // namespace sandfleet
