#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace sandfleet {

// Unique within one ledger.
using SandboxId = std::int64_t;

enum class SandboxState : std::uint8_t { starting, idle, busy, paused, stopping };

inline constexpr std::array kStateNames{"starting", "idle", "busy", "paused", "stopping"};

[[nodiscard]] inline const char* name_of(SandboxState state) { return kStateNames.at(static_cast<std::size_t>(state)); }

// A connection that a sandbox was refused.
struct Denial {
  std::string host;
  int port = 0;
  std::string why;

  bool operator==(const Denial&) const = default;
};

// A moment in a lease, by how many denials came before it.
using DenialMark = std::uint64_t;

// Takes a call's secrets out of a text.
using Mask = std::function<std::string(std::string_view)>;

// The tenant of the operator's own keys, which see every other's.
inline constexpr const char* kOperator = "admin";

// Who pays for a lease, and what for.
struct Attribution {
  std::string tenant;
  std::string tool;
  std::map<std::string, std::string> labels;
};

}  // namespace sandfleet
