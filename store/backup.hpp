#pragma once

#include <string>

namespace sandfleet {

// As it is at one instant, in its own schema, also while a daemon writes to it. The copy is whole or absent, and
// replaces what is at `to`. Throws on failure.
void copy_ledger(const std::string& from, const std::string& to);

// Adds one ledger's API keys to another. A key that either has revoked is revoked there.
void copy_keys(const std::string& from, const std::string& to);

}  // namespace sandfleet
