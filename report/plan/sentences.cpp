#include "report/plan/sentences.hpp"

#include <fmt/core.h>

#include "report/format.hpp"

namespace sandfleet {
namespace {

std::string usd(double amount) { return format_number(amount, Unit::usd); }
std::string figure(double count) { return format_number(count, Unit::number); }

std::string when_hosts_pay(const PlanResult& result, const std::string& provider) {
  if (!result.break_even_runs_per_day) return "hosts of your own never pay at these prices";
  const std::string volume = result.break_even_runs_per_day == 0
                                 ? "at any volume"
                                 : "from " + counted(*result.break_even_runs_per_day, "run") + " a day";
  if (!result.is_break_even_at_limit) return "hosts of your own pay " + volume;
  return fmt::format("{}'s limits make hosts of your own necessary {}", provider, volume);
}

std::string describe(const BreakEvenRange& range) {
  if (!range.low || range.low == range.high) return "";
  const std::string low = format_number(*range.low, Unit::count);
  if (!range.high)
    return fmt::format(" The traffic that these runs sample may break even from {} a day, or never.", low);
  return fmt::format(" The traffic that these runs sample breaks even in the range of {} to {} a day.", low,
                     format_number(*range.high, Unit::count));
}

// The provider, with the plan to move to if the one that is held is not enough.
std::string account_for(const Deployment& option, const CloudPrice& cloud) {
  if (option.plan.value_or(0) == 0) return cloud.name;
  return fmt::format("{}'s {} plan", cloud.name, cloud.plans[*option.plan].name);
}

std::string what_to_do(const PlanTerms& terms, const PlanResult& result) {
  const Deployment& best = result.best;
  const std::string& provider = terms.cloud.name;
  const std::string account = account_for(best, terms.cloud);
  if (best.hosts == 0) {
    return fmt::format("use {} alone, at {} a month: {}", account, usd(best.usd()), when_hosts_pay(result, provider));
  }
  std::string rest = "no cloud account";
  if (best.plan && best.overflow_share > 0) {
    rest = fmt::format("send the {} that overflows to {}", format_number(best.overflow_share, Unit::share), account);
  } else if (best.plan) {
    rest = account + " for overflow";
  }
  const std::string reason =
      result.all_cloud.is_feasible
          ? fmt::format("which is {} less than {}", usd(result.all_cloud.usd() - best.usd()),
                        terms.committed_hosts.value > 0 ? "leaving the committed hosts unused" : provider + " alone")
          : fmt::format("as the whole load is past {}'s limits", provider);
  return fmt::format("keep {} and {}: {} a month, {}", counted(best.hosts, "host"), rest, usd(best.usd()), reason);
}

std::string describe(const ExceededLimit& exceeded, const CloudPrice& cloud) {
  const auto in = [&](const std::string& what) {
    return fmt::format("{} {}, against a limit of {}", figure(exceeded.needed), what, figure(exceeded.allowed));
  };
  switch (exceeded.limit) {
    case ExceededLimit::Limit::sandboxes:
      return in("sandboxes at once");
    case ExceededLimit::Limit::vcpus:
      return in("vCPUs at once");
    case ExceededLimit::Limit::memory_gib:
      return in("GiB at once");
    case ExceededLimit::Limit::creates:
      return in("starts in " + format_number(cloud.create_window_s.value, Unit::seconds));
    default:
      return in("seconds for one sandbox");
  }
}

// Says why the all-cloud option needs a larger plan than the one held, or cannot be carried out at all.
void warn_of_limits(std::vector<std::string>& warnings, const PlanAnswer& answer) {
  const CloudPrice& cloud = answer.question.terms.cloud;
  const Deployment& all_cloud = answer.result.all_cloud;
  const CloudPlan& plan = cloud.plans[*all_cloud.plan];
  if (*all_cloud.plan > 0) {
    warnings.push_back(
        fmt::format("All cloud is past the limits of {}'s {} plan, so it is priced on {}, at {} a month.", cloud.name,
                    cloud.plans.front().name, plan.name, usd(plan.usd_per_month.value)));
  }
  for (const ExceededLimit& exceeded : answer.limits_exceeded_by(all_cloud)) {
    warnings.push_back(fmt::format("All cloud, at {} a month, is ruled out: it needs {} on {}'s {} plan.",
                                   usd(all_cloud.usd()), describe(exceeded, cloud), cloud.name, plan.name));
  }
}

void warn_of_image(std::vector<std::string>& warnings, const PlanTerms& terms) {
  if (terms.image.empty() || terms.size_mix) return;
  const CloudPrice& cloud = terms.cloud;
  const SandboxSize billed = terms.size_billed();
  const CloudImage* listed = cloud.find_image(terms.image);
  if (listed != nullptr && listed->memory_gib.value < terms.memory_gib.value) {
    warnings.push_back(fmt::format(
        "The image {} has only {:g} GiB on {}. These runs need one of {:g} vCPU and {:g} GiB, and are priced at that.",
        terms.image, listed->memory_gib.value, cloud.name, billed.vcpus, billed.memory_gib));
  } else if (listed == nullptr && cloud.usual_image_size.vcpus > 0) {
    warnings.push_back(fmt::format(
        "The image {} is taken to have {:g} vCPU and {:g} GiB. State its size in [prices.providers.{}.images].",
        terms.image, billed.vcpus, billed.memory_gib, cloud.name));
  }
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

std::string recommendation(const PlanQuestion& question, const PlanResult& result,
                           const std::optional<BreakEvenRange>& range) {
  const PlanTerms& terms = question.terms;
  const std::string length = format_number(question.work.mean_duration_s, Unit::seconds);
  if (question.has_volume) {
    return fmt::format("For {} a day of {} each, {}.{}", counted(question.work.runs_per_day, "run"), length,
                       what_to_do(terms, result), range ? describe(*range) : "");
  }
  return fmt::format(
      "For runs of {} on {}, {}.{}", length, terms.cloud.name, when_hosts_pay(result, terms.cloud.name),
      terms.committed_hosts.value > 0 ? " Committed hosts are paid for anyway, so use them at any volume." : "");
}

std::vector<std::string> warnings_on(const PlanAnswer& answer) {
  std::vector<std::string> warnings = answer.question.caveats;
  const HostType& host = answer.question.terms.host;
  if (host.upfront_usd.value > 0 && host.upfront_usd.origin.source.starts_with("--") &&
      !host.usd_per_hour.origin.source.starts_with("--")) {
    warnings.push_back(
        fmt::format("The upfront price comes on top of {}'s {} an hour. Give --host-usd-per-hour if a host that you "
                    "buy runs for less.",
                    host.name, usd(host.usd_per_hour.value)));
  }
  warn_of_image(warnings, answer.question.terms);
  if (answer.question.has_volume) warn_of_limits(warnings, answer);
  return warnings;
}

std::vector<std::string> remarks_on(const PlanAnswer& answer) {
  const PlanTerms& terms = answer.question.terms;
  std::vector<std::string> remarks;
  if (!answer.question.has_volume) return remarks;
  const Deployment& best = answer.result.best;
  if (!best.plan) {
    const double account_usd = with_hosts(answer.question.work, terms, best.hosts).cloud_usd();
    remarks.push_back(fmt::format("Up to 1% of runs may wait for a slot. Sending those to {} costs {} a month more.",
                                  terms.cloud.name, usd(account_usd)));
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
