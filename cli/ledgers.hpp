// What the commands that study ledgers share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/flags/command_line.hpp"
#include "report/spend/query.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {

// --from, --to, --period, --last and --timezone.
void declare_range(Flags& flags, SpendRequest& request);

// That of the default data folder, if none is given. Throws if one is given twice.
[[nodiscard]] std::vector<LedgerSnapshot> open_ledgers(std::vector<std::string> data_dirs, WallTime now);

// Throws unless it is the name of a backend, and lists those.
void check_backend_flag(const std::string& name);

// Does the work at a lower priority than a daemon on this host, and names a bad parameter as its flag.
int analyse(const std::function<void()>& work);

}  // namespace sandfleet
