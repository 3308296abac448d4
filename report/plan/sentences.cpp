#include "report/plan/sentences.hpp"

#include <fmt/core.h>

#include "report/format.hpp"

namespace sandfleet {
namespace {

std::string usd(double amount) { return format_number(amount, Unit::usd); }
std::string figure(double count) { return format_number(count, Unit::number); }

std::string when_hosts_pay(const Verdict& verdict) {
  if (!verdict.break_even_runs_per_day) return "hosts of your own never pay at these prices";
  if (verdict.break_even_runs_per_day == 0) return "hosts of your own pay at any volume";
  return "hosts of your own pay from " + counted(*verdict.break_even_runs_per_day, "run") + " a day";
}

std::string describe(const Breach& breach, const CloudPrice& cloud) {
  const auto in = [&](const std::string& what) {
    return fmt::format("{} {}, against a limit of {}", figure(breach.needed), what, figure(breach.allowed));
  };
  switch (breach.limit) {
    case Breach::Limit::sandboxes:
      return in("sandboxes at once");
    case Breach::Limit::vcpus:
      return in("vCPUs at once");
    case Breach::Limit::memory_gib:
      return in("GiB at once");
    case Breach::Limit::creates:
      return in("starts in " + format_number(cloud.create_window_s.value, Unit::seconds));
    default:
      return in("seconds for one sandbox");
  }
}

void warn_of_limits(std::vector<std::string>& warnings, const PlanAnswer& answer, const PlanOption& option) {
  const CloudPrice& cloud = answer.question.terms.cloud;
  const CloudPlan& plan = cloud.plans[*option.deployment.plan];
  if (*option.deployment.plan > 0) {
    warnings.push_back(fmt::format("{} is past the limits of {}'s {} plan, so it is priced on {}, at {} a month.",
                                   option.title, cloud.name, cloud.plans.front().name, plan.name,
                                   usd(plan.usd_per_month.value)));
  }
  for (const Breach& breach : answer.breaches_of(option.deployment)) {
    warnings.push_back(fmt::format("{} would at its peak need {} on {}'s {} plan.", option.title,
                                   describe(breach, cloud), cloud.name, plan.name));
  }
}

std::string remark_on_overheads(const PlanAnswer& answer) {
  const bool are_counted = answer.question.terms.counts_overheads;
  const Verdict& other = are_counted ? answer.plain : answer.with_overheads;
  std::string text = fmt::format(
      "This {} the cloud's overheads: start-up time, billing increments, idle warm sandboxes and upgrades for a plan's "
      "limits. {} them, {}",
      are_counted ? "counts" : "leaves out", are_counted ? "Without" : "With", when_hosts_pay(other));
  if (!answer.question.has_volume) return text + ".";
  return text + fmt::format(", and the cheapest mix has {} and costs {} a month.", counted(other.best.hosts, "host"),
                            usd(other.best.usd()));
}

std::string remark_on_growth(const PlanAnswer& answer) {
  const std::string growth = format_number(*answer.question.growth, Unit::share);
  const FutureMonth* change = first_change(answer.months);
  if (change == nullptr) {
    return fmt::format("At {} growth a month, the answer stays the same for at least {}.", growth,
                       counted(answer.months.back().month, "month"));
  }
  return fmt::format("At {} growth a month, the answer changes to {} in {}, at {} runs a day.", growth,
                     counted(change->best.hosts, "host"), counted(change->month, "month"),
                     figure(change->runs_per_day));
}

}  // namespace

std::string recommendation(const PlanQuestion& question, const Verdict& verdict) {
  const std::string& provider = question.terms.cloud.name;
  const std::string length = format_number(question.work.mean_duration_s, Unit::seconds);
  if (!question.has_volume) return fmt::format("For runs of {} on {}, {}.", length, provider, when_hosts_pay(verdict));

  const std::string work = fmt::format("For {} a day of {} each", counted(question.work.runs_per_day, "run"), length);
  const Deployment& best = verdict.best;
  if (best.hosts == 0) {
    return fmt::format("{}, use {} alone, at {} a month: {}.", work, provider, usd(best.usd()),
                       when_hosts_pay(verdict));
  }
  const std::string rest =
      best.overflow_share > 0
          ? fmt::format("send the {} that overflows to {}", format_number(best.overflow_share, Unit::share), provider)
          : fmt::format("{} for overflow", provider);
  return fmt::format(
      "{}, keep {} and {}: {} a month, which is {} less than {}.", work, counted(best.hosts, "host"), rest,
      usd(best.usd()), usd(verdict.all_cloud.usd() - best.usd()),
      question.terms.committed_hosts.value > 0 ? "leaving the committed hosts unused" : provider + " alone");
}

std::vector<std::string> warnings_on(const PlanAnswer& answer) {
  std::vector<std::string> warnings = answer.question.caveats;
  const HostOffer& host = answer.question.terms.host;
  if (host.upfront_usd.value > 0 && host.upfront_usd.origin.source.starts_with("--") &&
      !host.usd_per_hour.origin.source.starts_with("--")) {
    warnings.push_back(
        fmt::format("The upfront price comes on top of {}'s {} an hour. Give --host-usd-per-hour if a host that you "
                    "buy runs for less.",
                    host.name, usd(host.usd_per_hour.value)));
  }
  if (!answer.question.has_volume) return warnings;
  const auto [cloud, local, best] = answer.options();
  warn_of_limits(warnings, answer, cloud);
  if (best.deployment.hosts > 0) warn_of_limits(warnings, answer, best);
  return warnings;
}

std::vector<std::string> remarks_on(const PlanAnswer& answer) {
  const PlanTerms& terms = answer.question.terms;
  std::vector<std::string> remarks{remark_on_overheads(answer)};
  if (!answer.question.has_volume) return remarks;
  const Deployment& best = answer.verdict().best;
  if (const double saving = best.usd() - answer.all_local.usd(); saving > 0 && answer.all_local.hosts > 0) {
    remarks.push_back(fmt::format("If up to 1% of runs may wait, {} and no cloud account cost {} a month less still.",
                                  counted(answer.all_local.hosts, "host"), usd(saving)));
  }
  if (answer.question.growth) remarks.push_back(remark_on_growth(answer));
  if (const double upfront = (best.hosts - terms.committed_hosts.value) * terms.host.upfront_usd.value; upfront > 0) {
    remarks.push_back(
        answer.payback_month
            ? fmt::format("The {} paid upfront is earned back in month {}.", usd(upfront), *answer.payback_month)
            : fmt::format("The {} paid upfront is not earned back within the term.", usd(upfront)));
  }
  return remarks;
}

}  // namespace sandfleet
