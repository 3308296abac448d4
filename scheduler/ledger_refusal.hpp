#pragma once

#include "core/outcome.hpp"

namespace sandfleet {

inline Refusal ledger_refusal(const std::string& cause) {
  return {RefusalCode::ledger_unavailable, "the ledger cannot be written: " + cause, 1};
}

}  // namespace sandfleet
