#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/sandbox.hpp"

namespace sandfleet {

enum class Role : std::uint8_t { run, costs, admin };

inline constexpr std::array<std::string_view, 3> kRoleNames{"run", "costs", "admin"};

[[nodiscard]] inline std::string_view name_of(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

// Whose key a request came with.
struct Caller {
  std::string key_id;
  std::string tenant;
  Role role = Role::run;

  [[nodiscard]] bool has(Role needed) const { return role == needed || role == Role::admin; }

  // A key to run code with is the one that an agent's platform holds, so even the operator's has only its own.
  [[nodiscard]] bool sees_all() const { return tenant == kOperator && role != Role::run; }
};

}  // namespace sandfleet
