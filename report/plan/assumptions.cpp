#include "report/plan/assumptions.hpp"

#include <fmt/core.h>

#include <cmath>

#include "cost_model/replay.hpp"
#include "report/format.hpp"

namespace sandfleet {
namespace {

struct AssumptionList {
  std::vector<Assumption> items;

  // A limit that a plan does not have is left out.
  void add(std::string name, std::string title, const Quote& quote, Unit unit = Unit::number) {
    if (std::isfinite(quote.value))
      items.push_back({std::move(name), std::move(title), quote.value, unit, quote.origin});
  }

  void add_text(std::string name, std::string title, std::string text, Origin origin = {""}) {
    items.push_back({std::move(name), std::move(title), std::move(text), Unit::text, std::move(origin)});
  }
};

void add_work(AssumptionList& list, const PlanQuestion& question) {
  const Workload& work = question.work;
  if (question.has_volume) list.add("runs_per_day", "Runs a day", {work.runs_per_day, question.volume_origin});
  list.add("duration_s", "Mean time in a sandbox", {work.mean_duration_s, question.duration_origin}, Unit::seconds);
  if (work.replay) {
    list.add_text("arrivals", "Arrivals", "replayed");
    list.add("replayed_s", "Time replayed, which is taken to repeat", {to_seconds(work.replay->span), {""}},
             Unit::seconds);
  } else {
    list.add_text("arrivals", "Arrivals", "Poisson", {});
  }
  if (question.growth) list.add("growth", "Growth a month", {*question.growth, {"--growth"}}, Unit::share);
  list.add("month_days", "Days in a month", {to_seconds(kPriceMonth) / 86'400});
  const PlanTerms& terms = question.terms;
  const bool is_mean = terms.size_mix && terms.size_mix->sizes > 1;
  if (is_mean) {
    list.add("sizes", "Sizes, each priced on its own",
             {static_cast<double>(terms.size_mix->sizes), terms.vcpus.origin});
  }
  list.add("vcpus", is_mean ? "Mean vCPUs of a sandbox" : "vCPUs of a sandbox", terms.vcpus);
  list.add("memory_gib", is_mean ? "Mean GiB of a sandbox" : "GiB of a sandbox", terms.memory_gib);
}

void add_cloud(AssumptionList& list, const PlanTerms& terms) {
  const CloudPrice& cloud = terms.cloud;
  const CloudPlan& plan = cloud.plans.front();
  const SandboxSize sold = terms.size_billed();
  list.add_text("provider", "Provider", cloud.name);
  list.add_text("size_sold", "Size that it bills", fmt::format("{:.4g} vCPU, {:.4g} GiB", sold.vcpus, sold.memory_gib),
                {terms.image.empty() ? "" : "image " + terms.image});
  list.add("usd_per_vcpu_second", "Price of a vCPU-second", cloud.usd_per_vcpu_second, Unit::usd);
  list.add("usd_per_gib_second", "Price of a GiB-second", cloud.usd_per_gib_second, Unit::usd);
  list.add_text("plan", "Plan", plan.name);
  list.add("plan_usd_per_month", "Plan's fee a month", plan.usd_per_month, Unit::usd);
  list.add("max_sandboxes", "Plan's sandboxes at once", plan.max_sandboxes);
  list.add("max_vcpus", "Plan's vCPUs at once", plan.max_vcpus);
  list.add("max_memory_gib", "Plan's GiB at once", plan.max_memory_gib);
  list.add("max_creates", "Plan's starts in " + format_number(cloud.create_window_s.value, Unit::seconds),
           plan.max_creates);
  list.add("max_lifetime_s", "Plan's longest sandbox life", plan.max_lifetime_s, Unit::seconds);
}

void add_overheads(AssumptionList& list, const PlanTerms& terms) {
  const CloudPrice& cloud = terms.cloud;
  list.add("cold_start_s", "Overheads: billed start-up of a cloud sandbox", cloud.cold_start_s, Unit::seconds);
  list.add("billing_increment_s", "Overheads: billing increment",
           {to_seconds(cloud.billing_increment), cloud.billing_increment_origin}, Unit::seconds);
  list.add("hit_target", "Overheads: runs that are to find a warm sandbox", terms.hit_target, Unit::share);
  if (terms.given_warm_sandboxes) {
    list.add("cloud_warm", "Overheads: warm cloud sandboxes", *terms.given_warm_sandboxes);
  } else if (std::isfinite(terms.most_warm_sandboxes)) {
    list.add("warm_min", "Overheads: fewest warm cloud sandboxes", {terms.least_warm_sandboxes, {"config"}});
    list.add("warm_max", "Overheads: most warm cloud sandboxes", {terms.most_warm_sandboxes, {"config"}});
  }
  list.add("may_wait", "Runs that may wait for a slot or a limit", {kMayWait}, Unit::share);
}

void add_host(AssumptionList& list, const PlanTerms& terms) {
  const HostType& host = terms.host;
  list.add_text("host", "Host", host.name);
  list.add("host_usd_per_hour", "Host's price an hour", host.usd_per_hour, Unit::usd);
  if (host.upfront_usd.value > 0) {
    list.add("host_upfront_usd", "Host's upfront price", host.upfront_usd, Unit::usd);
    list.add("host_term_months", "Months that it is spread over", host.term_months);
  }
  const Origin fit{terms.slots_per_host() == terms.most_slots_per_host
                       ? "host.max_sandboxes"
                       : fmt::format("what fits in {:g} x {:g} GiB and {:g} x {:g} vCPUs", terms.memory_overcommit,
                                     host.memory_gib.value, terms.vcpu_overcommit, host.vcpus.value)};
  list.add("slots_per_host", "Runs at once on a host",
           terms.given_slots_per_host.value_or(Quote{terms.slots_per_host(), fit}));
  list.add("ops_usd_per_month", "Operations a month, with any host", terms.ops_usd_per_month, Unit::usd);
  list.add("committed_hosts", "Hosts already paid for", terms.committed_hosts);
}

// A price is shown as it was given, not to the cent.
std::string shown(const Assumption& assumption) {
  const double* number = std::get_if<double>(&assumption.value);
  if (number == nullptr || assumption.unit != Unit::usd || *number == 0 || *number >= 10) {
    return format_cell(assumption.value, assumption.unit);
  }
  const std::string text = fmt::format("${:.10f}", *number);
  return text.substr(0, std::max(text.find_last_not_of('0') + 1, text.find('.') + 3));
}

}  // namespace

std::vector<Assumption> assumptions_of(const PlanQuestion& question) {
  AssumptionList list;
  add_work(list, question);
  add_cloud(list, question.terms);
  add_host(list, question.terms);
  add_overheads(list, question.terms);
  return list.items;
}

Table assumptions_table(const PlanQuestion& question) {
  Table table{.title = "Assumptions", .columns = {{"", "Assumption"}, {"", "Value"}, {"", "Source"}}};
  for (const Assumption& each : assumptions_of(question)) {
    const auto& [source, date] = each.origin;
    table.rows.push_back({each.title, shown(each), date.empty() ? source : source + ", " + date});
  }
  return table;
}

}  // namespace sandfleet
