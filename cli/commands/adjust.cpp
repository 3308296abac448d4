// `sandfleet adjust`: adds a dated correction to the ledger.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include "cli/commands/commands.hpp"
#include "cli/csv/typos.hpp"
#include "cli/ledgers.hpp"
#include "daemon/data_folder.hpp"
#include "os/wall_clock.hpp"
#include "store/account_names.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {
namespace {

constexpr double kMostUsd = 1e9;
constexpr std::size_t kMostReasonBytes = 1000;

struct AdjustOptions {
  Adjustment adjustment;
  std::string date;
  std::string data_dir;
};

// A name that is new to the ledger is accepted, unless it looks like a typo of a name that the ledger has.
void refuse_typo(const char* flag, const std::string& name, const std::set<std::string>& known) {
  if (name.empty() || known.contains(name)) return;
  const auto meant = std::ranges::find_if(known, [&](const auto& each) { return csv::is_typo_of(name, each); });
  if (meant == known.end()) return fmt::print(stderr, "sandfleet: {}: {:?} is new to the ledger\n", flag, name);
  throw std::runtime_error(fmt::format("{}: the ledger has no {:?}; did you mean {:?}?", flag, name, *meant));
}

// Checks the account's names against the ledger, and returns its daemon's calendar.
Calendar consult_ledger(const std::string& ledger_path, const Account& account) {
  const LedgerSnapshot ledger(ledger_path, std::nullopt);
  if (!account.template_name.empty() || !account.tenant.empty() || !account.tool.empty()) {
    const AccountNames known = read_account_names(ledger);
    refuse_typo("--template", account.template_name, known.templates);
    refuse_typo("--tenant", account.tenant, known.tenants);
    refuse_typo("--tool", account.tool, known.tools);
  }
  return ledger.sessions().empty() ? Calendar() : Calendar(ledger.sessions().back().time_zone);
}

int adjust(AdjustOptions options) {
  Adjustment& adjustment = options.adjustment;
  const bool is_amount = adjustment.usd != 0 && std::abs(adjustment.usd) <= kMostUsd;  // False for NaN.
  if (!is_amount) throw std::runtime_error("--usd: give an amount of up to a billion, negative for a credit");
  if (adjustment.reason.empty() || adjustment.reason.size() > kMostReasonBytes) {
    throw std::runtime_error(fmt::format("--reason: say why, in up to {} bytes", kMostReasonBytes));
  }
  if (!adjustment.account.backend.empty()) check_backend_flag(adjustment.account.backend);
  const std::string ledger_path = DataFolder(options.data_dir).prepare_ledger();
  const Calendar calendar = consult_ledger(ledger_path, adjustment.account);
  adjustment.entered = wall_clock_now();
  const auto dated = options.date.empty() ? Period{adjustment.entered} : calendar.parse(options.date);
  if (!dated) throw std::runtime_error("--date: must be a day such as 2026-03-29, or a timestamp");
  if (dated->start > adjustment.entered) throw std::runtime_error("--date: is in the future");
  adjustment.at = dated->start;

  add_adjustment(ledger_path, adjustment);
  fmt::print("Recorded an adjustment of {:+} USD, dated {}\n", adjustment.usd, calendar.timestamp(adjustment.at));
  return 0;
}

}  // namespace

Action declare_adjust(Flags& flags) {
  auto options = std::make_shared<AdjustOptions>();
  Account& account = options->adjustment.account;
  flags.add("--usd USD", &options->adjustment.usd, "What to add to the cost; negative for a credit");
  flags.add("--reason TEXT", &options->adjustment.reason, "Why, as reports will show it");
  flags.add("--date DAY", &options->date, "When reports count it, in the daemon's time zone (now)");
  flags.add("--backend NAME", &account.backend, "The backend that it belongs to");
  flags.add("--template NAME", &account.template_name, "The template");
  flags.add("--tenant NAME", &account.tenant, "The tenant");
  flags.add("--tool NAME", &account.tool, "The tool");
  flags.add_data_dir(options->data_dir);
  return [options] { return adjust(*options); };
}

}  // namespace sandfleet
