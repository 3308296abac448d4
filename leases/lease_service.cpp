#include "leases/lease_service.hpp"

#include <fmt/core.h>

#include <boost/asio/post.hpp>

#include "core/at_exit.hpp"
#include "os/random.hpp"
#include "scheduler/ledger_refusal.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kRandomDigits = 20;

bool is_visible(const LongLease& lease, const Caller& caller) {
  return caller.sees_all() || lease.terms().payer.tenant == caller.tenant;
}

void check_network(const LeaseTerms& terms, const Template& spec) {
  if (!terms.forbids_network || spec.network.empty()) return;
  throw Refused(
      RefusalCode::unsupported,
      fmt::format("template {} has a network, which one sandbox cannot give up: use a template with none", spec.name));
}

bool matches(const LongLease& lease, const LeaseQuery& query) {
  const bool is_after = !query.after || (query.is_oldest_first ? lease.identity().number > *query.after
                                                               : lease.identity().number < *query.after);
  const bool is_of_template = !query.template_name || query.template_name == lease.terms().template_name ||
                              query.template_name == lease.spec().name;
  return is_after && is_of_template && query.is_paused.value_or(lease.is_paused()) == lease.is_paused() &&
         lease.identity().started >= query.started_from &&
         std::ranges::includes(lease.terms().payer.labels, query.labels);
}

}  // namespace

std::string LeaseService::resolve(const std::string& template_name) const {
  const auto alias = settings_.aliases.find(template_name);
  return alias == settings_.aliases.end() || scheduler_.find_template(template_name) ? template_name : alias->second;
}

void LeaseService::check_time_to_live(Duration time) const {
  if (time <= settings_.longest_life) return;
  throw Refused(RefusalCode::invalid_field, fmt::format("a sandbox lives for at most {} s (leases.max_life_s)",
                                                        to_seconds(settings_.longest_life)));
}

void LeaseService::refuse_as_absent(const std::string& id) const {
  const std::string owner =
      id.starts_with('s') && id.size() > 1 + kRandomDigits ? id.substr(1, id.size() - 1 - kRandomDigits) : owner_;
  const std::string why = owner == owner_
                              ? "it may have ended"
                              : fmt::format("its id names the daemon {:.16}, and this is {}", owner, owner_);
  throw Refused(RefusalCode::sandbox_not_found, fmt::format("the sandbox {:.100} was not found: {}", id, why));
}

// Runs wait for seconds and these for hours, so some of each site must stay out of their reach.
std::vector<SiteShare> LeaseService::reserve(LeaseRequest& request) {
  const std::vector<SiteShare> shares = or_throw(scheduler_.own_shares(request.template_name));
  std::vector<SiteShare> taken;
  for (const SiteShare& share : shares) {
    Load room{static_cast<int>(share.capacity.sandboxes * settings_.most_of_host),
              static_cast<std::int64_t>(static_cast<double>(share.capacity.bytes) * settings_.most_of_host)};
    room -= reserved_[share.site];
    if (room.covers(share.load)) {
      reserved_[share.site] += taken.emplace_back(share).load;
    } else {
      request.avoided_sites.push_back(share.site);
    }
  }
  if (!taken.empty() || or_throw(scheduler_.find_template(request.template_name))->may_use_cloud()) return taken;
  const SiteShare& first = shares.front();
  throw Refused(RefusalCode::limit_reached,
                fmt::format("this host has its maximum number of concurrent sandboxes, {}. Each counts for {} MiB: see "
                            "leases.max_share and {}",
                            reserved_[first.site].sandboxes, first.load.bytes / kMiB,
                            first.site == 0 ? "host.overcommit" : "backends.kubernetes.max_pods"));
}

// A repeat waits for the first, which in a cloud can take seconds.
Task<std::shared_ptr<LongLease>> LeaseService::create(LeaseTerms terms, std::stop_token cancel) {
  if (terms.idempotency_key.empty()) co_return co_await create_anew(std::move(terms), std::move(cancel));
  const std::pair key(terms.payer.tenant, terms.idempotency_key);
  while (!being_created_.insert(key).second) co_await created_.wait();
  const AtExit give_way([this, &key] {
    being_created_.erase(key);
    created_.notify();
  });
  co_return co_await create_anew(std::move(terms), std::move(cancel));
}

Task<std::shared_ptr<LongLease>> LeaseService::create_anew(LeaseTerms terms, std::stop_token cancel) {
  check_time_to_live(terms.time_to_live);
  if (auto earlier = find_by_key(terms.payer.tenant, terms.idempotency_key)) co_return earlier;
  LeaseRequest request{resolve(terms.template_name), terms.payer};
  check_network(terms, *or_throw(scheduler_.find_template(request.template_name)));
  const std::vector<SiteShare> shares = reserve(request);
  OrRefusal<Lease> lease = co_await scheduler_.acquire(request, cancel);
  for (const SiteShare& share : shares) reserved_[share.site] -= share.load;
  if (!lease) throw Refused(lease.error());
  check_network(terms, lease->spec());  // The template may have been reloaded during the wait.
  const auto used = std::ranges::find(shares, lease->site(), &SiteShare::site);
  std::shared_ptr<LongLease> kept =
      keep(std::move(*lease), std::move(terms), used == shares.end() ? Load() : used->load);
  const auto committed = co_await meter_.commit();
  if (committed && !cancel.stop_requested() && !is_draining_) co_return kept;
  kept->end();
  if (!committed) throw Refused(ledger_refusal(committed.error()));
  throw Refused({RefusalCode::cancelled, "the request was cancelled, or the daemon is shutting down", 1});
}

std::shared_ptr<LongLease> LeaseService::keep(Lease lease, LeaseTerms terms, Load load) {
  // E2B's SDKs put the id in a host name, after a hyphen.
  const LeaseIdentity identity{.id = "s" + owner_ + random_hex(kRandomDigits),
                               .token = random_hex(48),
                               .number = ++made_,
                               .placement = lease.placement(),
                               .was_warm = lease.was_warm(),
                               .started = std::chrono::floor<std::chrono::milliseconds>(clock_.wall_time())};
  if (terms.env.contains("E2B_SANDBOX")) terms.env.emplace("E2B_SANDBOX_ID", identity.id);
  reserved_[lease.site()] += load;
  const auto forget = [this, load, site = lease.site(), id = identity.id, number = identity.number] {
    reserved_[site] -= load;
    by_id_.erase(id);
    asio::post(executor_, [dropped_once_its_call_has_returned = by_number_.at(number)] {});
    by_number_.erase(number);
  };
  if (by_id_.empty()) budget_check_->set(clock_.now() + Meter::kHeartbeat);
  by_id_[identity.id] = identity.number;
  auto hold = std::make_shared<Hold>(executor_, clock_, meter_, std::move(lease));
  return by_number_[identity.number] =
             std::make_shared<LongLease>(std::move(hold), identity, std::move(terms), settings_, forget);
}

std::shared_ptr<LongLease> LeaseService::find_any(const std::string& id) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) refuse_as_absent(id);
  return by_number_.at(found->second);
}

std::shared_ptr<LongLease> LeaseService::find(const std::string& id, const Caller& caller) const {
  std::shared_ptr<LongLease> lease = find_any(id);
  if (!is_visible(*lease, caller)) refuse_as_absent(id);
  return lease;
}

std::shared_ptr<LongLease> LeaseService::find_by_key(const std::string& tenant,
                                                     const std::string& idempotency_key) const {
  if (idempotency_key.empty()) return nullptr;
  return find_if([&](const LongLease& each) {
    return each.terms().idempotency_key == idempotency_key && each.terms().payer.tenant == tenant;
  });
}

std::shared_ptr<LongLease> LeaseService::find_if(const std::function<bool(const LongLease&)>& is_it) const {
  const auto found = std::ranges::find_if(by_number_, [&](const auto& entry) { return is_it(*entry.second); });
  return found == by_number_.end() ? nullptr : found->second;
}

LeasePage LeaseService::list(const LeaseQuery& query, const Caller& caller) const {
  LeasePage page;
  for (const auto& [number, lease] : by_number_) {
    if (is_visible(*lease, caller) && matches(*lease, query)) page.leases.push_back(lease);
  }
  if (!query.is_oldest_first) std::ranges::reverse(page.leases);
  if (page.leases.size() > query.limit) {
    page.leases.resize(query.limit);
    page.next = page.leases.back()->identity().number;
  }
  return page;
}

// A run ends soon by itself. These would spend on for hours.
void LeaseService::end_those_over_budget() {
  std::vector<std::shared_ptr<LongLease>> over;
  for (const auto& [number, lease] : by_number_) {
    if (!scheduler_.tenants().check_budget(lease->terms().payer.tenant)) over.push_back(lease);
  }
  for (const std::shared_ptr<LongLease>& lease : over) lease->end();
  if (!by_number_.empty()) budget_check_->set(clock_.now() + Meter::kHeartbeat);
}

void LeaseService::end_each_when_unused() {
  for (const auto& [number, lease] : by_number_) lease->end_when_unused();
}

void LeaseService::end_all() {
  while (!by_number_.empty()) by_number_.begin()->second->end();
}

}  // namespace sandfleet
