#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "guest/network_layout.hpp"

namespace sandfleet {

// The addresses that a sandbox's programs are given for names. A program never learns a name's real address: it
// connects to the stand-in, and the daemon is asked for a connection to the name. The supervisor keeps this table, so
// an address stays good when the daemon is restarted. Addresses are IPv4, in host order.
class StandIns {
 public:
  static constexpr std::size_t kMostNames = 4096;  // A further name displaces the one that was used longest ago.

  [[nodiscard]] std::uint32_t address_for(const std::string& name);
  [[nodiscard]] std::optional<std::string> name_at(std::uint32_t address);

 private:
  struct Entry {
    std::string name;
    std::uint32_t address = 0;
  };

  [[nodiscard]] std::uint32_t unused_address();

  std::list<Entry> entries_;  // The most recently used is first.
  std::uint32_t last_given_ = layout::kLastStandIn;
};

}  // namespace sandfleet
