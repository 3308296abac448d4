#pragma once

#include <string>

namespace sandfleet {

// Copies a ledger as it is at one instant, without migrating it, even while a daemon writes to it. The copy replaces
// the file at `to` only once it is complete. Throws on failure.
void copy_ledger(const std::string& from, const std::string& to);

// Adds the API keys of `from` to `to`. A key that is revoked in either ledger ends up revoked in `to`.
void copy_keys(const std::string& from, const std::string& to);

}  // namespace sandfleet
