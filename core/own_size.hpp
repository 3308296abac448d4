#pragma once

#include <optional>

#include "core/template.hpp"

namespace sandfleet {

// One long-lived sandbox's own limits, or the most that a tenant's may have. Where one is not set, the template's
// holds.
struct OwnSize {
  std::optional<double> cpu;
  std::optional<std::int64_t> memory_bytes;
  std::optional<std::int64_t> disk_bytes;

  [[nodiscard]] bool is_set() const { return cpu || memory_bytes || disk_bytes; }

  // A size never raises a limit, not even if its template has shrunk since.
  [[nodiscard]] Limits applied_to(Limits limits) const {
    limits.cpu = std::min(limits.cpu, cpu.value_or(limits.cpu));
    limits.memory_bytes = std::min(limits.memory_bytes, memory_bytes.value_or(limits.memory_bytes));
    limits.disk_bytes = std::min(limits.disk_bytes, disk_bytes.value_or(limits.disk_bytes));
    return limits;
  }

  bool operator==(const OwnSize&) const = default;
};

}  // namespace sandfleet
