#include "report/spend/spend.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/bytes.hpp"
#include "core/template.hpp"
#include "report/spend/machines.hpp"

namespace sandfleet {
namespace {

std::optional<std::string> or_none(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

Period hull(Period one, Period other) { return {std::min(one.start, other.start), std::max(one.end, other.end)}; }

// Sums ledgers into one SpendReport. It lives for one add_up call.
class SpendReportBuilder {
 public:
  SpendReportBuilder(const SpendQuery& query, const Catalogue& prices)
      : query_(query.usage), prices_(prices), report_{query} {}

  void add(const LedgerSnapshot& ledger) {
    const UsageAnswer answer = ledger.usage(query_);
    const std::optional<std::string>& only = query_.only_tenant;
    const auto is_shown = [&only](const Account& account) { return !only || account.tenant == *only; };
    for (const auto& [key, usage] : answer.usage) add_usage(key, usage);
    if (!only) sessions_.insert(sessions_.end(), ledger.sessions().begin(), ledger.sessions().end());
    for (const Adjustment& adjustment : ledger.adjustments()) {
      if (!query_.range.contains(adjustment.at) || !is_shown(adjustment.account)) continue;
      group({period_of(adjustment.at).start, adjustment.account}).adjustments_usd += adjustment.usd;
      report_.adjustments.push_back(adjustment);
    }
    has_uncut_hours_ |= answer.has_uncut_hours;
    lacks_labels_ |= answer.lacks_labels;
  }

  // Adds the hosts' prices, fees and operations. Call it after all the ledgers, because their daemons may have shared a
  // machine.
  void add_sessions() {
    for (const Session& session : with_machines_counted_once(sessions_)) add_session(session);
  }

  SpendReport finish() && {
    for (const CloudPrice& cloud : prices_.clouds) {
      for (auto& [key, spend] : report_.groups) spend.elsewhere.try_emplace(cloud.name);
      report_.total.elsewhere.try_emplace(cloud.name);
    }
    for (const auto& [key, spend] : report_.groups) report_.total.add(spend);
    if (has_uncut_hours_) {
      report_.caveats.emplace_back(
          "A boundary cuts an hour whose detail rows are past ledger.retention_days. The sandboxes and runs of such an "
          "hour count whole, on the side where it starts.");
    }
    if (lacks_labels_) {
      report_.caveats.emplace_back(
          "An hour whose detail rows are past ledger.retention_days had more labels than roll-ups keep. The runs with "
          "the others count as without a label.");
    }
    return std::move(report_);
  }

 private:
  void add_usage(const UsageKey& key, const Usage& usage) {
    const Account& account = key.account;
    Spend& spend = group(key);
    if (kind_of(account.backend).billing == Billing::storage) {  // Its time is no sandbox's.
      (account.backend == kVolumeBackend ? spend.volumes_usd : spend.snapshots_usd) += usage.usd();
      return;
    }
    spend.usage.add(usage);
    const Duration busy = usage.in(SandboxState::busy).time;
    const Duration waiting = usage.in(SandboxState::starting).time + usage.in(SandboxState::idle).time;
    for (const CloudPrice& cloud : prices_.clouds) {
      const double rate = cloud.rate_of(size_billed(cloud, account));
      Spend::Elsewhere& there = spend.elsewhere[cloud.name];
      there.work_usd += rate * to_seconds(busy + usage.run.rounding_up(std::max(cloud.billing_increment, Duration(1))));
      there.pools_usd += rate * to_seconds(waiting);
    }
    if (is_billed_as_host_share(account.backend) && !query_.only_tenant)
      host_group(key.period).unused_host_usd -= usage.usd();
    if (busy <= Duration(0) || prices_.clouds.empty()) return;
    const auto [place, is_new] = report_.sizes.try_emplace(account);
    RunsOfSize& size = place->second;
    if (is_new) size = {size_of(account), size_billed(prices_.clouds.front(), account)};
    size.runs += static_cast<double>(usage.runs);
    size.seconds += to_seconds(busy);
  }

  [[nodiscard]] static SandboxSize size_of(const Account& account) {
    return {account.vcpus, static_cast<double>(account.memory_bytes) / kGiB};
  }

  // For a cloud's own sandboxes the ledger has the size that it billed. Other sandboxes are priced at the size of their
  // template's image there.
  [[nodiscard]] SandboxSize size_billed(const CloudPrice& cloud, const Account& account) const {
    if (account.backend == cloud.name) return cloud.size_sold(size_of(account));
    return cloud.size_billed(size_of(account), prices_.image_of(account.template_name, cloud));
  }

  // Monthly prices are spread over each calendar month, so that a whole month comes to exactly that price.
  void add_session(const Session& session) {
    for (Period rest = overlap(session.period, query_.range); rest.start < rest.end;) {
      const Period month = query_.calendar.period_of(rest.start, TimeUnit::month);
      const Period period = period_of(rest.start);
      const Period part = overlap(overlap(rest, month), period);
      host_group(period.start).unused_host_usd += session.host_usd_per_hour * to_seconds(part.length()) / 3600;
      if (session.fees_usd_per_month > 0 || session.ops_usd_per_month > 0) {
        const double share = to_seconds(part.length()) / to_seconds(month.length());
        Spend& unattributed = group({period.start});
        unattributed.fees_usd += share * session.fees_usd_per_month;
        unattributed.operations_usd += share * session.ops_usd_per_month;
      }
      rest.start = part.end;
    }
  }

  [[nodiscard]] Period period_of(WallTime time) const {
    return query_.unit ? query_.calendar.period_of(time, *query_.unit) : kAllTime;
  }

  Spend& host_group(WallTime period) { return group({period, {.backend = kHostBackend}}); }

  Spend& group(const UsageKey& key) {
    GroupKey place{key.period};
    for (const std::string& dimension : report_.query.group_by) place.values.push_back(value_of(key, dimension));
    Spend& spend = report_.groups[std::move(place)];
    if (report_.groups.size() > query_.most_keys) throw std::length_error("too many groups");
    return spend;
  }

  [[nodiscard]] std::optional<std::string> value_of(const UsageKey& key, const std::string& dimension) const {
    if (const auto unit = time_unit_named(dimension)) return query_.calendar.name_of(key.period, *unit);
    if (dimension == "tenant") return or_none(key.account.tenant);
    if (dimension == "tool") return or_none(key.account.tool);
    if (dimension == "template") return or_none(key.account.template_name);
    if (dimension == "backend") return or_none(key.account.backend);
    return key.label;
  }

  const UsageQuery& query_;
  const Catalogue& prices_;
  SpendReport report_;
  std::vector<Session> sessions_;
  bool has_uncut_hours_ = false;
  bool lacks_labels_ = false;
};

}  // namespace

double Spend::total_usd() const {
  return usage.usd() + snapshots_usd + volumes_usd + unused_host_usd + fees_usd + operations_usd + adjustments_usd;
}

void Spend::add(const Spend& other) {
  usage.add(other.usage);
  snapshots_usd += other.snapshots_usd;
  volumes_usd += other.volumes_usd;
  unused_host_usd += other.unused_host_usd;
  fees_usd += other.fees_usd;
  operations_usd += other.operations_usd;
  adjustments_usd += other.adjustments_usd;
  for (const auto& [name, there] : other.elsewhere) {
    elsewhere[name].work_usd += there.work_usd;
    elsewhere[name].pools_usd += there.pools_usd;
  }
}

Period SpendReport::period_of(const GroupKey& key) const {
  const UsageQuery& usage = query.usage;
  return usage.unit ? overlap(usage.calendar.period_of(key.period, *usage.unit), usage.range) : shown;
}

std::optional<Period> lifetime_of(Ledgers ledgers) {
  std::optional<Period> lifetime;
  for (const LedgerSnapshot& ledger : ledgers) {
    for (const Session& session : ledger.sessions()) lifetime = hull(lifetime.value_or(session.period), session.period);
  }
  return lifetime;
}

SpendReport add_up(Ledgers ledgers, const SpendQuery& query, const Catalogue& prices) {
  SpendReportBuilder builder(query, prices);
  try {
    for (const LedgerSnapshot& ledger : ledgers) builder.add(ledger);
    builder.add_sessions();
  } catch (const std::length_error&) {
    throw InvalidParameter("group_by",
                           fmt::format("gives more than {} groups, counting each template and backend apart: "
                                       "ask for a shorter range or fewer groups",
                                       query.usage.most_keys));
  }
  SpendReport report = std::move(builder).finish();
  std::ranges::stable_sort(report.adjustments, {}, &Adjustment::at);

  Period known = lifetime_of(ledgers).value_or(Period{});
  for (const Adjustment& adjustment : report.adjustments) known = hull(known, {adjustment.at, adjustment.at});
  const Period range = query.usage.range;
  report.shown.start = range.start == kAllTime.start ? std::min(known.start, range.end) : range.start;
  report.shown.end = range.end == kAllTime.end ? std::max(known.end, report.shown.start) : range.end;
  return report;
}

}  // namespace sandfleet
