#include "cli/ledgers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>

#include "core/template.hpp"
#include "daemon/data_folder.hpp"

namespace sandfleet {

void declare_range(Flags& flags, SpendRequest& request) {
  flags.add("--from TIME", &request.from, "The range's start, such as 2026-03-01 or 2026-03-01T09:30Z");
  flags.add("--to TIME", &request.to, "The range ends just before it");
  flags.add("--period MONTH|DAY", &request.period, "A whole month or day, such as 2026-03");
  flags.add("--last LENGTH", &request.last, "Such as 15m, 24h or 30d");
  flags.add("--timezone ZONE", &request.timezone, "For days and for times without an offset, such as Europe/Berlin");
}

std::vector<LedgerSnapshot> open_ledgers(std::vector<std::string> data_dirs, WallTime now) {
  if (data_dirs.empty()) data_dirs.emplace_back();
  std::vector<LedgerSnapshot> ledgers;
  for (const std::string& path : data_dirs) {
    const DataFolder folder(path);
    const std::string ledger_path = folder.prepare_ledger();
    LedgerSnapshot ledger(ledger_path, folder.is_claimed() ? std::optional(now) : std::nullopt);
    const auto twin = std::ranges::find(ledgers, ledger.installation_id(), &LedgerSnapshot::installation_id);
    if (twin != ledgers.end()) {
      throw std::runtime_error(
          fmt::format("{} and {} are one ledger, or copies of it, and would count twice", twin->path(), ledger.path()));
    }
    ledgers.push_back(std::move(ledger));
  }
  return ledgers;
}

void check_backend_flag(const std::string& name) {
  if (std::ranges::count(kBackendNames, name) > 0) return;
  throw std::runtime_error(
      fmt::format("--backend: there is no {:?}; there are: {}", name, fmt::join(kBackendNames, ", ")));
}

int analyse(const std::function<void()>& work) {
  // Not the lowest priority, at which a busy host would keep a ledger's snapshot open for minutes.
  ::setpriority(PRIO_PROCESS, 0, std::max(10, ::getpriority(PRIO_PROCESS, 0)));
  try {
    work();
  } catch (const InvalidParameter& error) {
    std::string flag = error.name();
    std::ranges::replace(flag, '_', '-');
    throw std::runtime_error(fmt::format("--{}: {}", flag, error.what()));
  }
  return 0;
}

}  // namespace sandfleet
