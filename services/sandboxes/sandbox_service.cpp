#include "services/sandboxes/sandbox_service.hpp"

#include <fmt/core.h>

#include <boost/asio/post.hpp>

#include "core/at_exit.hpp"
#include "core/digest.hpp"
#include "core/timestamp.hpp"
#include "os/random.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/own_network.hpp"
#include "services/sandboxes/own_size.hpp"
#include "services/sandboxes/scripts.hpp"
#include "services/sandboxes/volume_store.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kRandomDigits = 20;

bool is_visible(const LongLivedSandbox& sandbox, const Caller& caller) {
  return caller.sees_all() || sandbox.options().payer.tenant == caller.tenant;
}

bool matches(const LongLivedSandbox& sandbox, const SandboxQuery& query) {
  const bool is_after = !query.after || (query.is_oldest_first ? sandbox.identity().number > *query.after
                                                               : sandbox.identity().number < *query.after);
  const bool is_of_template = !query.template_name || query.template_name == sandbox.options().template_name ||
                              query.template_name == sandbox.spec().name;
  return is_after && is_of_template && query.is_paused.value_or(sandbox.is_paused()) == sandbox.is_paused() &&
         sandbox.identity().started >= query.started_from &&
         std::ranges::includes(sandbox.options().payer.labels, query.labels);
}

// A built template's size is a default, and gives way if the bounds have shrunk since the build.
OwnSize with_usual_size(OwnSize asked, const OwnSize& usual, const Limits& bounds) {
  if (!asked.cpu && usual.cpu && *usual.cpu < bounds.cpu) asked.cpu = usual.cpu;
  if (!asked.memory_bytes && usual.memory_bytes && *usual.memory_bytes < bounds.memory_bytes)
    asked.memory_bytes = usual.memory_bytes;
  return asked;
}

Task<> finish_start(std::shared_ptr<LongLivedSandbox> sandbox, SnapshotStart from, std::stop_token cancel) {
  co_await sandbox->await_adoption(cancel);  // Its contexts have then been told to reseed.
  StartCommand command = from.snapshot->record.as_template.command;
  if (!from.runs_start_command || command.start.empty() || sandbox->restored().is_kept()) co_return;
  OutputSink ignore = [](std::string_view /*output*/) {};
  co_await run_start_command(std::move(sandbox), std::move(command), Environment(), std::move(ignore), cancel);
}

}  // namespace

std::string SandboxService::resolve_alias(const std::string& template_name) const {
  const auto alias = settings_.aliases.find(template_name);
  return alias == settings_.aliases.end() || with_.scheduler.find_template(template_name) ? template_name
                                                                                          : alias->second;
}

void SandboxService::check_time_to_live(Duration time) const {
  if (time <= settings_.longest_life) return;
  throw Refused(RefusalCode::invalid_field, fmt::format("a sandbox lives for at most {} s (leases.max_life_s)",
                                                        to_seconds(settings_.longest_life)));
}

// A saved sandbox has no lease, and so no part in its tenant's concurrency. But it takes room on the host's disk.
void SandboxService::check_saved_count(const std::string& tenant) const {
  const std::optional<int> most = with_.scheduler.tenants().limits_of(tenant).concurrency;
  const auto is_counted = [&tenant](const auto& entry) {
    return entry.second->is_saved() && entry.second->options().payer.tenant == tenant;
  };
  if (!most || std::ranges::count_if(by_number_, is_counted) < *most) return;
  throw Refused(
      RefusalCode::limit_reached,
      fmt::format("tenant {} has {} saved sandboxes (max_concurrent): resume or delete one first", tenant, *most));
}

// `ended` is null unless the caller may know of that sandbox.
void SandboxService::refuse_as_absent(const std::string& id, const EndedSandbox* ended) const {
  const std::string owner =
      id.starts_with('s') && id.size() > 1 + kRandomDigits ? id.substr(1, id.size() - 1 - kRandomDigits) : daemon_name_;
  std::string why;
  if (ended != nullptr) {
    why = explain(ended->ending);
  } else if (owner != daemon_name_) {
    why = fmt::format("its id names the daemon {:.16}, and this is {}", owner, daemon_name_);
  } else {
    why = fmt::format("it may have ended. This daemon knows why only for those that ended after {}",
                      timestamp(serving_since_));
  }
  throw Refused(RefusalCode::sandbox_not_found, fmt::format("the sandbox {:.100} was not found: {}", id, why));
}

// A request with the same idempotency key as one under way waits for that one, which in a cloud can take seconds.
Task<std::shared_ptr<LongLivedSandbox>> SandboxService::create(SandboxOptions options, std::stop_token cancel,
                                                               SnapshotStart from) {
  if (options.idempotency_key.empty())
    co_return co_await create_anew(std::move(options), std::move(cancel), std::move(from));
  const std::pair key(options.payer.tenant, options.idempotency_key);
  while (!being_created_.insert(key).second) co_await created_.wait();
  const AtExit give_way([this, &key] {
    being_created_.erase(key);
    created_.notify();
  });
  co_return co_await create_anew(std::move(options), std::move(cancel), std::move(from));
}

Task<std::shared_ptr<LongLivedSandbox>> SandboxService::create_anew(SandboxOptions options, std::stop_token cancel,
                                                                    SnapshotStart from) {
  check_time_to_live(options.time_to_live);
  if (auto earlier = find_by_key(options.payer.tenant, options.idempotency_key)) {
    co_await earlier->await_change();  // The last daemon may have been killed while it deleted this sandbox.
    if (!earlier->ending()) co_return earlier;
  }
  check_saved_count(options.payer.tenant);
  LeaseRequest request{.template_name = resolve_alias(options.template_name), .payer = options.payer};
  if (from.snapshot) {
    // A restored start command would keep the files that it had opened, which a volume may now cover.
    const bool starts_anew = !options.volumes.empty() && !from.snapshot->record.as_template.command.start.empty();
    if (starts_anew) from.memory = MemoryWish::no;
    request.snapshot = from.snapshot->source(from.memory);
    request.template_name = from.snapshot->record.spec.name;
  }
  const Template& spec = *or_throw(with_.scheduler.find_template(request.template_name));
  check_network(options.network, spec);
  VolumeStore::Mounted while_waiting;
  if (!options.volumes.empty()) {
    with_.volumes->resolve(options.volumes, options.payer.tenant,
                           request.snapshot ? request.snapshot->spec_under(spec) : spec);
    while_waiting = with_.volumes->note_mounted(options.volumes);
    request.backend = with_.volumes->backend();
  }
  // This spares a sandbox. Whether it has a disk, and so its bound for that, is known only later.
  Limits most = spec.limits;
  most.disk_bytes = INT64_MAX;
  const OwnSize& of_tenant = with_.scheduler.tenants().limits_of(options.payer.tenant).size;
  std::ignore = checked_size(options.size, spec.name, most, of_tenant);
  if (from.snapshot)
    options.size = with_usual_size(options.size, from.snapshot->record.as_template.size, of_tenant.applied_to(most));
  OrRefusal<LongLivedLease> lease =
      co_await with_.scheduler.acquire_long_lived(request, options.pauses_on_expiry, cancel);
  if (!lease) throw Refused(lease.error());
  std::shared_ptr<LongLivedSandbox> sandbox =
      make_sandbox(new_record(lease->lease, std::move(options), from.snapshot.get()));
  with_.ledger.commit_now();  // So that the ledger's commit is over by the time that the record's is.
  co_await sandbox->begin_new(std::move(*lease), from);
  add(sandbox);
  try {
    if (sandbox->options().pauses_on_expiry) co_await sandbox->check_that_it_can_pause();
    const auto committed = co_await with_.ledger.commit();
    if (!committed) throw Refused(ledger_refusal(committed.error()));
    co_await sandbox->commit();
    if (from.snapshot) co_await finish_start(sandbox, from, cancel);
  } catch (const Refused&) {
    sandbox->end(EndReason::deleted);
    throw;
  }
  if (!cancel.stop_requested() && !has_departed_) co_return sandbox;
  sandbox->end(has_departed_ ? EndReason::shutdown : EndReason::deleted);
  throw Refused({RefusalCode::cancelled, "the request was cancelled, or the daemon is shutting down", 1});
}

SandboxRecord SandboxService::new_record(const Lease& lease, SandboxOptions options, const Snapshot* from) {
  // The id has only letters and digits, as E2B's SDKs put it in a host name, after a hyphen.
  SandboxIdentity identity{.id = "s" + daemon_name_ + random_hex(kRandomDigits),
                           .secret = random_hex(48),
                           .number = ++last_number_,
                           .placement = lease.placement(),
                           .was_warm = lease.was_warm(),
                           .started = std::chrono::floor<std::chrono::milliseconds>(with_.clock.wall_time())};
  if (from != nullptr) {
    options.env.insert(from->record.env.begin(), from->record.env.end());
    if (options.env.contains("E2B_SANDBOX")) options.env.erase("E2B_SANDBOX_ID");
  }
  if (options.env.contains("E2B_SANDBOX")) options.env.emplace("E2B_SANDBOX_ID", identity.id);
  const Lifetime lifetime{.pauses_on_expiry = options.pauses_on_expiry,
                          .ends_when_idle = settings_.ends_when_idle,
                          .longest_idle = settings_.longest_idle,
                          .longest_pause = settings_.longest_pause,
                          .last_moment = settings_.longest_life};
  SandboxRecord record{
      .identity = std::move(identity), .options = std::move(options), .spec = lease.spec(), .lifetime = lifetime};
  if (from == nullptr) return record;
  record.contexts = from->record.contexts;
  record.program_age = from->record.program_age;  // The deadlines of restored commands count from this.
  return record;
}

std::shared_ptr<LongLivedSandbox> SandboxService::make_sandbox(SandboxRecord record) {
  const std::int64_t number = record.identity.number;
  return std::make_shared<LongLivedSandbox>(with_, std::move(record), [this, number] { note_end(number); });
}

void SandboxService::add(std::shared_ptr<LongLivedSandbox> sandbox) {
  if (by_id_.empty()) check_->set(with_.clock.now() + Meter::kHeartbeat);
  const std::int64_t number = by_id_[sandbox->identity().id] = sandbox->identity().number;
  if (const SandboxOptions& options = sandbox->options(); !options.idempotency_key.empty())
    by_key_[{options.payer.tenant, options.idempotency_key}] = number;
  by_number_[number] = std::move(sandbox);
}

void SandboxService::adopt(std::vector<SandboxRecord> records, const OpeningBalance& balance,
                           const std::set<std::string>& saved) {
  for (SandboxRecord& record : records) {
    last_number_ = std::max(last_number_, record.identity.number);
    const bool was_saved = !record.lease;
    const SandboxId id = record.lease.value_or(0);
    std::optional<LongLivedLease> adopted;
    EndedLease ended{.at = with_.clock.wall_time()};
    if (const auto kept = balance.kept.find(id); kept != balance.kept.end()) {
      ended.usd = kept->second.earlier_usd;
      if (auto lease = with_.scheduler.adopt(
              {id, record.spec, record.handle, record.lifetime.is_paused(), record.options.payer, ended.usd}))
        adopted.emplace(std::move(*lease));
    } else if (const auto known = balance.ended_leases.find(id); known != balance.ended_leases.end()) {
      ended = known->second;
    }
    const std::shared_ptr<LongLivedSandbox> sandbox = make_sandbox(std::move(record));
    add(sandbox);
    if (adopted) {
      sandbox->begin_adopted(std::move(*adopted));
    } else if (was_saved) {
      sandbox->begin_saved(saved.contains(sandbox->identity().id));
    } else {
      sandbox->begin_without_processes(ended.at, ended.usd);
    }
    sandbox->excuse_late_resume();
  }
}

void SandboxService::note_end(std::int64_t number) {
  std::shared_ptr<LongLivedSandbox> sandbox = by_number_.extract(number).mapped();
  const std::string& key = sandbox->options().idempotency_key;
  ended_.add({.id = sandbox->identity().id,
              .tenant = sandbox->options().payer.tenant,
              .secret = sandbox->identity().secret,
              .key_hash = key.empty() ? "" : sha256(key),
              .ending = sandbox->ending().value_or(Ending())});
  by_id_.erase(sandbox->identity().id);
  const auto keyed = by_key_.find({sandbox->options().payer.tenant, key});
  if (keyed != by_key_.end() && keyed->second == number) by_key_.erase(keyed);
  // This is called from within the sandbox's `end`, so the sandbox must last until that has returned.
  asio::post(with_.executor, [kept = std::move(sandbox)] {});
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
  const auto found = by_key_.find({tenant, idempotency_key});
  return found == by_key_.end() ? nullptr : by_number_.at(found->second);
}

std::vector<std::shared_ptr<LongLivedSandbox>> SandboxService::find_by_key_prefix(const std::string& tenant,
                                                                                  std::string_view prefix) const {
  std::vector<std::shared_ptr<LongLivedSandbox>> found;
  for (auto each = by_key_.lower_bound({tenant, std::string(prefix)});
       each != by_key_.end() && each->first.first == tenant && each->first.second.starts_with(prefix); ++each)
    found.push_back(by_number_.at(each->second));
  return found;
}

SandboxPage SandboxService::list(const SandboxQuery& query, const Caller& caller) const {
  SandboxPage page;
  for (const auto& [number, sandbox] : by_number_) {
    if (is_visible(*sandbox, caller) && matches(*sandbox, query)) page.sandboxes.push_back(sandbox);
  }
  if (!query.is_oldest_first) std::ranges::reverse(page.sandboxes);
  if (page.sandboxes.size() > query.limit) {
    page.sandboxes.resize(query.limit);
    page.next = page.sandboxes.back()->identity().number;
  }
  return page;
}

// Runs once a second. A run that passes its tenant's budget ends soon by itself, but a long-lived sandbox would spend
// on for hours. A saved one spends nothing.
void SandboxService::check_clock_and_budgets() {
  std::vector<std::shared_ptr<LongLivedSandbox>> over;
  for (const auto& [number, sandbox] : by_number_) {
    sandbox->follow_clock_step();
    if (sandbox->has_processes() && !with_.scheduler.tenants().check_budget(sandbox->options().payer.tenant))
      over.push_back(sandbox);
  }
  for (const std::shared_ptr<LongLivedSandbox>& sandbox : over) sandbox->end(EndReason::budget);
  if (!by_number_.empty()) check_->set(with_.clock.now() + Meter::kHeartbeat);
}

void SandboxService::depart(Departure how) {
  has_departed_ = true;
  for (const auto& [number, sandbox] : std::map(by_number_)) sandbox->depart(how);
}

}  // namespace sandfleet
