// What the commands that read ledgers share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/flags/command_line.hpp"
#include "report/spend/query.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {

// Declares --from, --to, --period, --last and --timezone.
void declare_range(Flags& flags, SpendRequest& request);

// Opens each folder's ledger, or the default folder's if none is given. Throws if the same ledger is given twice.
[[nodiscard]] std::vector<LedgerSnapshot> open_ledgers(std::vector<std::string> data_dirs, WallTime now);

// Throws, with a list of the backends, unless `name` is one of them.
void check_backend_flag(const std::string& name);

// Does `work` at a lower priority than a daemon on this host. An InvalidParameter is rethrown under its flag's name.
int analyse(const std::function<void()>& work);

}  // namespace sandfleet
