// Small values about sandboxes and leases that most layers share.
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

// An outbound connection that a sandbox's network rules refused.
struct Denial {
  std::string host;
  int port = 0;
  std::string why;

  bool operator==(const Denial&) const = default;
};

// A position in a lease's list of denials: the number of denials so far.
using DenialMark = std::uint64_t;

// Returns a text with a tool call's secrets removed.
using Mask = std::function<std::string(std::string_view)>;

// The tenant of the operator's own keys. See Caller::sees_all.
inline constexpr const char* kOperator = "admin";

// Who pays for a lease, and the tool and labels that its cost is reported under.
struct Attribution {
  std::string tenant;
  std::string tool;
  std::map<std::string, std::string> labels;
};

}  // namespace sandfleet
