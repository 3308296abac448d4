#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/sandbox.hpp"

namespace sandfleet {

// What an API key may do. An `admin` key may do everything.
enum class Role : std::uint8_t { run, costs, admin };

inline constexpr std::array<std::string_view, 3> kRoleNames{"run", "costs", "admin"};

[[nodiscard]] inline std::string_view name_of(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

// Who sent a request, as its API key shows.
struct Caller {
  std::string key_id;
  std::string tenant;
  Role role = Role::run;

  [[nodiscard]] bool has(Role needed) const { return role == needed || role == Role::admin; }

  // Whether the caller may see every tenant's data. A `run` key is handed to an agent's platform, so it sees only its
  // own tenant's data even if that tenant is the operator.
  [[nodiscard]] bool sees_all() const { return tenant == kOperator && role != Role::run; }
};

}  // namespace sandfleet
