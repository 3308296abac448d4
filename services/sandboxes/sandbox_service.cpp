#include "services/sandboxes/sandbox_service.hpp"

#include <fmt/core.h>

#include <boost/asio/post.hpp>

#include "core/at_exit.hpp"
#include "core/digest.hpp"
#include "core/timestamp.hpp"
#include "os/random.hpp"
#include "scheduler/ledger_refusal.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kRandomDigits = 20;

bool is_visible(const LongLivedSandbox& lease, const Caller& caller) {
  return caller.sees_all() || lease.terms().payer.tenant == caller.tenant;
}

void check_network(const SandboxOptions& terms, const Template& spec) {
  if (!terms.forbids_network || spec.network.empty()) return;
  throw Refused(
      RefusalCode::unsupported,
      fmt::format("template {} has a network, which one sandbox cannot give up: use a template with none", spec.name));
}

bool matches(const LongLivedSandbox& lease, const SandboxQuery& query) {
  const bool is_after = !query.after || (query.is_oldest_first ? lease.identity().number > *query.after
                                                               : lease.identity().number < *query.after);
  const bool is_of_template = !query.template_name || query.template_name == lease.terms().template_name ||
                              query.template_name == lease.spec().name;
  return is_after && is_of_template && query.is_paused.value_or(lease.is_paused()) == lease.is_paused() &&
         lease.identity().started >= query.started_from &&
         std::ranges::includes(lease.terms().payer.labels, query.labels);
}

}  // namespace

std::string SandboxService::resolve(const std::string& template_name) const {
  const auto alias = settings_.aliases.find(template_name);
  return alias == settings_.aliases.end() || scheduler_.find_template(template_name) ? template_name : alias->second;
}

void SandboxService::check_time_to_live(Duration time) const {
  if (time <= settings_.longest_life) return;
  throw Refused(RefusalCode::invalid_field, fmt::format("a sandbox lives for at most {} s (leases.max_life_s)",
                                                        to_seconds(settings_.longest_life)));
}

// `ended` is null unless the caller may know of that sandbox.
void SandboxService::refuse_as_absent(const std::string& id, const EndedSandbox* ended) const {
  const std::string owner =
      id.starts_with('s') && id.size() > 1 + kRandomDigits ? id.substr(1, id.size() - 1 - kRandomDigits) : owner_;
  std::string why;
  if (ended != nullptr) {
    why = explain(ended->ending);
  } else if (owner != owner_) {
    why = fmt::format("its id names the daemon {:.16}, and this is {}", owner, owner_);
  } else {
    why = fmt::format("it may have ended. All that were made before {} ended when the daemon stopped",
                      timestamp(serving_since_));
  }
  throw Refused(RefusalCode::sandbox_not_found, fmt::format("the sandbox {:.100} was not found: {}", id, why));
}

// Keeps the request away from the sites where its sandbox could not be paused.
std::vector<SiteShare> SandboxService::shares_that_can_pause(LeaseRequest& request) const {
  for (std::size_t site = 0; site < scheduler_.site_count(); ++site) {
    if (!scheduler_.site(site).can_pause()) request.avoided_sites.push_back(site);
  }
  std::vector<SiteShare> shares = or_throw(scheduler_.own_shares(request.template_name));
  std::erase_if(shares, [this](const SiteShare& share) { return !scheduler_.site(share.site).can_pause(); });
  if (!shares.empty()) return shares;
  throw Refused(RefusalCode::unsupported,
                fmt::format("template {} has no backend that can pause a sandbox on expiry: only local and docker can",
                            request.template_name));
}

// Runs wait for seconds and these for hours, so some of each site must stay out of their reach.
std::vector<SiteShare> SandboxService::reserve(LeaseRequest& request, bool must_pause) {
  const std::vector<SiteShare> shares =
      must_pause ? shares_that_can_pause(request) : or_throw(scheduler_.own_shares(request.template_name));
  std::vector<SiteShare> taken;
  bool is_any_filled = false;
  const std::int64_t limit_bytes = or_throw(scheduler_.find_template(request.template_name))->limits.memory_bytes;
  for (const SiteShare& share : shares) {
    Load room{static_cast<int>(share.capacity.sandboxes * settings_.most_of_host),
              static_cast<std::int64_t>(static_cast<double>(share.capacity.bytes) * settings_.most_of_host)};
    room -= reserved_[share.site];
    const bool is_filled = scheduler_.site(share.site).reserves_whole_limits() && !grants_.has_room_for(limit_bytes);
    is_any_filled = is_any_filled || (is_filled && room.covers(share.load));
    if (room.covers(share.load) && !is_filled) {
      reserved_[share.site] += taken.emplace_back(share).load;
    } else {
      request.avoided_sites.push_back(share.site);
    }
  }
  const bool may_rent = !must_pause && or_throw(scheduler_.find_template(request.template_name))->may_use_cloud();
  if (!taken.empty() || may_rent) return taken;
  if (is_any_filled) {
    throw Refused(RefusalCode::limit_reached,
                  "the processes and files of this host's sandboxes fill their share of its memory (leases.max_share)");
  }
  const SiteShare& first = shares.front();
  throw Refused(RefusalCode::limit_reached,
                fmt::format("this host has its maximum number of concurrent sandboxes, {}. Each counts for {} MiB: see "
                            "leases.max_share and {}",
                            reserved_[first.site].sandboxes, first.load.bytes / kMiB,
                            first.site == 0 ? "host.overcommit" : "backends.kubernetes.max_pods"));
}

// A repeat waits for the first, which in a cloud can take seconds.
Task<std::shared_ptr<LongLivedSandbox>> SandboxService::create(SandboxOptions terms, std::stop_token cancel) {
  if (terms.idempotency_key.empty()) co_return co_await create_anew(std::move(terms), std::move(cancel));
  const std::pair key(terms.payer.tenant, terms.idempotency_key);
  while (!being_created_.insert(key).second) co_await created_.wait();
  const AtExit give_way([this, &key] {
    being_created_.erase(key);
    created_.notify();
  });
  co_return co_await create_anew(std::move(terms), std::move(cancel));
}

Task<std::shared_ptr<LongLivedSandbox>> SandboxService::create_anew(SandboxOptions terms, std::stop_token cancel) {
  check_time_to_live(terms.time_to_live);
  if (auto earlier = find_by_key(terms.payer.tenant, terms.idempotency_key)) co_return earlier;
  LeaseRequest request{.template_name = resolve(terms.template_name), .payer = terms.payer, .is_long_lived = true};
  check_network(terms, *or_throw(scheduler_.find_template(request.template_name)));
  const std::vector<SiteShare> shares = reserve(request, terms.pauses_on_expiry);
  OrRefusal<Lease> lease = co_await scheduler_.acquire(request, cancel);
  for (const SiteShare& share : shares) reserved_[share.site] -= share.load;
  if (!lease) throw Refused(lease.error());
  check_network(terms, lease->spec());  // The template may have been reloaded during the wait.
  const auto used = std::ranges::find(shares, lease->site(), &SiteShare::site);
  std::shared_ptr<LongLivedSandbox> kept =
      keep(std::move(*lease), std::move(terms), used == shares.end() ? Load() : used->load);
  if (kept->terms().pauses_on_expiry) co_await kept->check_that_it_can_pause();
  const auto committed = co_await meter_.commit();
  if (committed && !cancel.stop_requested() && !is_draining_) co_return kept;
  kept->end(is_draining_ ? EndReason::shutdown : EndReason::deleted);
  if (!committed) throw Refused(ledger_refusal(committed.error()));
  throw Refused({RefusalCode::cancelled, "the request was cancelled, or the daemon is shutting down", 1});
}

std::shared_ptr<LongLivedSandbox> SandboxService::keep(Lease lease, SandboxOptions terms, Load load) {
  // E2B's SDKs put the id in a host name, after a hyphen.
  const SandboxIdentity identity{.id = "s" + owner_ + random_hex(kRandomDigits),
                                 .secret = random_hex(48),
                                 .number = ++made_,
                                 .placement = lease.placement(),
                                 .was_warm = lease.was_warm(),
                                 .started = std::chrono::floor<std::chrono::milliseconds>(clock_.wall_time())};
  if (terms.env.contains("E2B_SANDBOX")) terms.env.emplace("E2B_SANDBOX_ID", identity.id);
  reserved_[lease.site()] += load;
  const auto forget = [this, load, site = lease.site(), id = identity.id, number = identity.number] {
    reserved_[site] -= load;
    remember_end(*by_number_.at(number));
    by_id_.erase(id);
    asio::post(executor_, [dropped_once_its_call_has_returned = by_number_.at(number)] {});
    by_number_.erase(number);
  };
  if (by_id_.empty()) budget_check_->set(clock_.now() + Meter::kHeartbeat);
  by_id_[identity.id] = identity.number;
  const bool needs_grants = scheduler_.site(lease.site()).reserves_whole_limits();
  auto hold = std::make_shared<Hold>(executor_, clock_, meter_, std::move(lease));
  if (needs_grants) grants_.add(hold, terms.payer.tenant);
  return by_number_[identity.number] =
             std::make_shared<LongLivedSandbox>(std::move(hold), identity, std::move(terms), settings_, forget);
}

void SandboxService::remember_end(const LongLivedSandbox& lease) {
  const std::string& key = lease.terms().idempotency_key;
  ended_.add({.id = lease.identity().id,
              .tenant = lease.terms().payer.tenant,
              .secret = lease.identity().secret,
              .key_hash = key.empty() ? "" : sha256(key),
              .ending = lease.ending().value_or(Ending())});
}

std::shared_ptr<LongLivedSandbox> SandboxService::find_any(
    const std::string& id, const std::function<bool(const std::string&)>& is_owner) const {
  if (const auto found = by_id_.find(id); found != by_id_.end()) return by_number_.at(found->second);
  const EndedSandbox* ended = ended_.find(id);
  refuse_as_absent(id, ended != nullptr && is_owner(ended->secret) ? ended : nullptr);
}

std::shared_ptr<LongLivedSandbox> SandboxService::find(const std::string& id, const Caller& caller) const {
  const auto found = by_id_.find(id);
  if (found != by_id_.end() && is_visible(*by_number_.at(found->second), caller)) return by_number_.at(found->second);
  const EndedSandbox* ended = ended_.find(id);
  refuse_as_absent(id, ended != nullptr && (caller.sees_all() || ended->tenant == caller.tenant) ? ended : nullptr);
}

std::optional<Ending> SandboxService::ending_by_key(const std::string& tenant,
                                                    const std::string& idempotency_key) const {
  const EndedSandbox* ended = ended_.find_latest(tenant, sha256(idempotency_key));
  return ended == nullptr ? std::nullopt : std::optional(ended->ending);
}

std::shared_ptr<LongLivedSandbox> SandboxService::find_by_key(const std::string& tenant,
                                                              const std::string& idempotency_key) const {
  if (idempotency_key.empty()) return nullptr;
  const auto found = std::ranges::find_if(by_number_, [&](const auto& entry) {
    const SandboxOptions& terms = entry.second->terms();
    return terms.idempotency_key == idempotency_key && terms.payer.tenant == tenant;
  });
  return found == by_number_.end() ? nullptr : found->second;
}

SandboxPage SandboxService::list(const SandboxQuery& query, const Caller& caller) const {
  SandboxPage page;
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
void SandboxService::end_those_over_budget() {
  std::vector<std::shared_ptr<LongLivedSandbox>> over;
  for (const auto& [number, lease] : by_number_) {
    if (!scheduler_.tenants().check_budget(lease->terms().payer.tenant)) over.push_back(lease);
  }
  for (const std::shared_ptr<LongLivedSandbox>& lease : over) lease->end(EndReason::budget);
  if (!by_number_.empty()) budget_check_->set(clock_.now() + Meter::kHeartbeat);
}

void SandboxService::end_each_when_unused() {
  for (const auto& [number, lease] : by_number_) lease->end_when_unused();
}

void SandboxService::end_all() {
  while (!by_number_.empty()) by_number_.begin()->second->end(EndReason::shutdown);
}

}  // namespace sandfleet
