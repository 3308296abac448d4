#include "services/sandboxes/snapshot_store.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>

#include "core/at_exit.hpp"
#include "core/calendar.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

constexpr Duration kUsualSnapshotLife = std::chrono::days(7);
constexpr Duration kMeasurementDelay = std::chrono::milliseconds(250);  // Starts from a new snapshot go first.
constexpr Duration kMeasurementRetry = std::chrono::seconds(10);
constexpr std::size_t kMostNameBytes = 128;
constexpr int kRestPerMeasurement = 20;  // In multiples of the time that it took.

bool is_visible(const SnapshotRecord& record, const Caller& caller) {
  return caller.sees_all() || record.payer.tenant == caller.tenant;
}

// A snapshot's files must outlast its record, or a crash would leave a snapshot that is listed and cannot be used.
Task<> keep_until_erased(RecordQueue& records, std::shared_ptr<Snapshot> /*kept*/) {
  try {
    co_await records.commit();
  } catch (const Refused&) {
    co_return;  // Deleting is how a full disk is freed, and the record goes with a later write.
  }
}

}  // namespace

std::int64_t count_layers(const Template& spec, std::set<std::string>& counted) {
  std::int64_t bytes = 0;
  for (const auto& [digest, size] : spec.layer_bytes) bytes += counted.insert(digest).second ? size : 0;
  return bytes;
}

SnapshotStore::SnapshotStore(SandboxSurroundings with, Meter& meter, std::string daemon_name, SnapshotSettings settings)
    : with_(std::move(with)),
      meter_(meter),
      daemon_name_(std::move(daemon_name)),
      settings_(settings),
      next_measurement_(with_.clock.make_alarm([this] { spawn(with_.executor, measure_changed()); })) {}

void SnapshotStore::adopt(std::vector<SnapshotRecord> records, const OpeningBalance& balance) {
  const WallTime now = with_.clock.wall_time();
  for (SnapshotRecord& record : records) {
    last_number_ = std::max(last_number_, record.number);
    const bool has_row = balance.kept.contains(record.ledger_id);
    const bool is_overdue = !record.is_template() && record.expires <= now;
    if (has_row) meter_.note_adopted(record.ledger_id);
    if (!has_row) open_in_ledger(record);
    // The machine was off, or this is a backup. Its client had no way to use it, and gets a little more time.
    if (is_overdue) record.expires = now + std::min<Duration>(record.expires - record.taken, std::chrono::days(1));
    if (is_overdue || !has_row) with_.records.put(record);
    add(std::make_shared<Snapshot>(with_.scheduler, std::move(record)));
  }
}

void SnapshotStore::reload(SnapshotSettings settings) {
  if (std::exchange(settings_, settings).usd_per_gib_month == settings.usd_per_gib_month) return;
  for (const auto& [name, tenant] : tenants_) measure_soon(name);
}

void SnapshotStore::check_not_departed() const {
  if (has_departed_) throw Refused({RefusalCode::draining, "the daemon is shutting down", 1});
}

std::int64_t SnapshotStore::check_quota(const std::string& tenant) {
  const TenantLimits& limits = with_.scheduler.tenants().limits_of(tenant);
  const Tenant& own = tenants_[tenant];
  if (std::ssize(own.numbers) + own.being_taken >= limits.snapshots) {
    throw Refused(
        RefusalCode::limit_reached,
        fmt::format("tenant {} has its {} snapshots (max_snapshots): delete one first", tenant, limits.snapshots));
  }
  if (own.disk_bytes >= limits.snapshot_bytes) {
    throw Refused(
        RefusalCode::limit_reached,
        fmt::format("the snapshots of tenant {} take {} MiB, and may take {} (max_snapshot_mib): delete some first",
                    tenant, own.disk_bytes / kMiB, limits.snapshot_bytes / kMiB));
  }
  return limits.snapshot_bytes - own.disk_bytes;
}

Task<std::shared_ptr<const Snapshot>> SnapshotStore::take(std::shared_ptr<LongLivedSandbox> sandbox, MemoryWish memory,
                                                          std::optional<Duration> time_to_live, std::string_view name) {
  if (name.size() > kMostNameBytes ||
      std::ranges::any_of(name, [](char letter) { return letter <= ' ' || letter > '~'; }))
    throw Refused(RefusalCode::invalid_field, "name: has at most 128 printable ASCII characters, and no space");
  if (time_to_live > settings_.longest_life) {
    throw Refused(RefusalCode::invalid_field,
                  fmt::format("ttl_s: a snapshot is kept for at most {} s (snapshots.max_ttl_s)",
                              to_seconds(settings_.longest_life)));
  }
  const std::string tenant = sandbox->options().payer.tenant;
  or_throw(with_.scheduler.tenants().check_budget(tenant));
  check_quota(tenant);
  std::shared_ptr<Snapshot> snapshot;
  {
    int& being_taken = ++tenants_[tenant].being_taken;
    const AtExit taken([&being_taken] { --being_taken; });
    SnapshotOrder order{new_snapshot_id(daemon_name_), memory};
    snapshot = co_await sandbox->snapshot(std::move(order));
  }
  SnapshotRecord& record = snapshot->record;
  record.name = name;
  record.expires = record.taken + time_to_live.value_or(std::min(kUsualSnapshotLife, settings_.longest_life));
  co_await store(snapshot);
  co_return snapshot;
}

Task<> SnapshotStore::store(std::shared_ptr<Snapshot> snapshot) {
  check_not_departed();
  SnapshotRecord& record = snapshot->record;
  record.number = ++last_number_;
  open_in_ledger(record);
  with_.ledger.commit_now();
  with_.records.put(record);
  add(snapshot);
  try {
    const auto committed = co_await with_.ledger.commit();
    if (!committed) throw Refused(ledger_refusal(committed.error()));
    co_await with_.records.commit();
  } catch (const Refused&) {
    end(record.number, "deleted");
    throw;
  }
}

std::vector<std::shared_ptr<const Snapshot>> SnapshotStore::templates_of(const std::string& tenant,
                                                                         const std::optional<std::string>& name) const {
  std::vector<std::shared_ptr<const Snapshot>> builds;
  const auto own = tenants_.find(tenant);
  if (own == tenants_.end() || (name && !own->second.by_name.contains(*name))) return builds;
  const std::set<std::int64_t>& numbers = name ? own->second.by_name.at(*name) : own->second.numbers;
  for (auto number = numbers.rbegin(); number != numbers.rend(); ++number) {
    const std::shared_ptr<Snapshot>& snapshot = by_number_.at(*number).snapshot;
    if (snapshot->record.is_template()) builds.push_back(snapshot);
  }
  return builds;
}

std::set<std::string> SnapshotStore::layers_of(const std::string& tenant) const {
  std::set<std::string> layers;
  if (!tenants_.contains(tenant)) return layers;
  for (const std::int64_t number : tenants_.at(tenant).numbers)
    count_layers(by_number_.at(number).snapshot->record.spec, layers);
  return layers;
}

void SnapshotStore::set_tags(const std::string& id, std::set<std::string> tags) {
  check_not_departed();
  if (!by_id_.contains(id)) throw Refused(RefusalCode::not_found, "the template has been deleted");
  SnapshotRecord& record = by_number_.at(by_id_.at(id)).snapshot->record;
  if (tags.empty()) return end(record.number, "deleted");
  record.as_template.tags = std::move(tags);
  with_.records.put(record);
}

Task<> SnapshotStore::assign_to_session(std::string id, std::string session, std::string client) {
  check_not_departed();
  if (!by_id_.contains(id)) throw Refused(RefusalCode::not_found, "the snapshot has been deleted");
  SnapshotRecord& record = by_number_.at(by_id_.at(id)).snapshot->record;
  record.session = std::move(session);
  record.client = std::move(client);
  with_.records.put(record);
  co_await with_.records.commit();
}

std::vector<std::shared_ptr<const Snapshot>> SnapshotStore::assigned_to_sessions() const {
  std::vector<std::shared_ptr<const Snapshot>> assigned;
  for (const auto& [number, entry] : by_number_) {
    if (!entry.snapshot->record.session.empty()) assigned.push_back(entry.snapshot);
  }
  return assigned;
}

double SnapshotStore::usd_per_second(const SnapshotRecord& record) const {
  return static_cast<double>(record.disk_bytes) / kGiB * settings_.usd_per_gib_month / to_seconds(kPriceMonth);
}

void SnapshotStore::open_in_ledger(SnapshotRecord& record) {
  const Template row{
      .name = record.spec.name, .backend = std::string(kSnapshotBackend), .limits = {.memory_bytes = 0, .cpu = 0}};
  record.ledger_id = meter_.open(row, usd_per_second(record), SandboxState::paused, record.payer);
}

void SnapshotStore::add(std::shared_ptr<Snapshot> snapshot) {
  const SnapshotRecord& record = snapshot->record;
  snapshot->is_stored = true;
  by_id_[record.id] = record.number;
  Tenant& tenant = tenants_[record.payer.tenant];
  tenant.numbers.insert(record.number);
  if (!record.name.empty()) tenant.by_name[record.name].insert(record.number);
  tenant.disk_bytes += record.disk_bytes;
  measure_soon(record.payer.tenant);
  Entry& entry = by_number_[record.number];
  // The alarm cannot be destroyed from within its own callback.
  const auto expire = [this, number = record.number] {
    asio::post(with_.executor, [this, number] { end(number, "expired"); });
  };
  if (!record.is_template()) entry.expiry = with_.clock.after(record.expires - with_.clock.wall_time(), expire);
  entry.snapshot = std::move(snapshot);
}

void SnapshotStore::end(std::int64_t number, const char* reason) {
  if (has_departed_ || !by_number_.contains(number)) return;
  const std::shared_ptr<Snapshot> snapshot = by_number_.extract(number).mapped().snapshot;
  const SnapshotRecord& record = snapshot->record;
  snapshot->is_stored = false;
  by_id_.erase(record.id);
  Tenant& tenant = tenants_.at(record.payer.tenant);
  tenant.numbers.erase(number);
  tenant.by_name[record.name].erase(number);
  if (tenant.by_name[record.name].empty()) tenant.by_name.erase(record.name);
  tenant.disk_bytes -= record.disk_bytes;
  measure_soon(record.payer.tenant);
  meter_.close(record.ledger_id, reason);
  with_.records.erase(record);
  spawn(with_.executor, keep_until_erased(with_.records, snapshot));
}

std::shared_ptr<const Snapshot> SnapshotStore::look_up(const std::string& id, const Caller& caller) const {
  if (const auto found = by_id_.find(id); found != by_id_.end()) {
    const std::shared_ptr<Snapshot>& snapshot = by_number_.at(found->second).snapshot;
    if (is_visible(snapshot->record, caller)) return snapshot;
  }
  const auto tenant = tenants_.find(caller.tenant);
  if (tenant == tenants_.end()) return nullptr;
  std::shared_ptr<const Snapshot> newest;
  if (const auto named = tenant->second.by_name.find(id); named != tenant->second.by_name.end())
    newest = by_number_.at(*named->second.rbegin()).snapshot;
  if (newest && !newest->record.is_template()) return newest;
  const std::size_t colon = id.find(':');
  const std::string tag = colon == std::string::npos ? kUsualTag : id.substr(colon + 1);
  for (const auto& build : templates_of(caller.tenant, id.substr(0, colon))) {
    if (build->record.as_template.tags.contains(tag) || build->record.as_template.build == tag) return build;
  }
  return nullptr;
}

std::shared_ptr<const Snapshot> SnapshotStore::find(const std::string& id, const Caller& caller) const {
  if (auto snapshot = look_up(id, caller); snapshot && !snapshot->record.is_template()) return snapshot;
  throw Refused(RefusalCode::not_found,
                fmt::format("the snapshot {:.100} was not found: it may have been deleted, or have expired", id));
}

SnapshotPage SnapshotStore::list(const SnapshotQuery& query, const Caller& caller) const {
  SnapshotPage page;
  const auto newest = std::make_reverse_iterator(by_number_.lower_bound(query.after.value_or(INT64_MAX)));
  for (auto each = newest; each != by_number_.rend() && !page.next; ++each) {
    const SnapshotRecord& record = each->second.snapshot->record;
    if (!is_visible(record, caller) || (query.sandbox && query.sandbox != record.sandbox)) continue;
    if (record.is_template() || (query.name && query.name != record.name)) continue;
    if (page.snapshots.size() == query.limit) {
      page.next = page.snapshots.back()->record.number;
    } else {
      page.snapshots.push_back(each->second.snapshot);
    }
  }
  return page;
}

Task<> SnapshotStore::remove(std::string id, Caller caller) {
  check_not_departed();
  end(find(id, caller)->record.number, "deleted");
  co_await keep_until_erased(with_.records, nullptr);
}

void SnapshotStore::measure_soon(const std::string& tenant) {
  changed_tenants_.insert(tenant);
  if (!std::exchange(is_measurement_due_, true))
    next_measurement_->set(std::max(rested_at_, with_.clock.now() + kMeasurementDelay));
}

Task<> SnapshotStore::measure_changed() {
  const Instant began = with_.clock.now();
  const std::set<std::string> tenants = std::exchange(changed_tenants_, {});
  Duration least_rest{};
  for (const std::string& tenant : tenants) {
    try {
      if (!has_departed_) co_await measure(tenant);
    } catch (const Refused& refused) {
      if (!has_departed_) spdlog::warn("{}", refused.what());
      changed_tenants_.insert(tenant);
      least_rest = kMeasurementRetry;
    }
  }
  const Instant now = with_.clock.now();
  rested_at_ = now + std::max(least_rest, kRestPerMeasurement * (now - began));
  is_measurement_due_ = !changed_tenants_.empty();
  if (is_measurement_due_) next_measurement_->set(rested_at_);
}

Task<> SnapshotStore::measure(std::string tenant) {
  const std::set<std::int64_t> numbers = tenants_.at(tenant).numbers;
  if (numbers.empty()) co_return;
  std::vector<std::string> names;
  names.reserve(numbers.size());
  for (const std::int64_t number : numbers) names.push_back(by_number_.at(number).snapshot->record.id);
  SavedFiles* files = with_.scheduler.saved_files(by_number_.at(*numbers.begin()).snapshot->record.spec);
  const std::vector<std::int64_t> sizes = co_await files->measure(std::move(names));
  std::size_t index = 0;
  std::set<std::string> layers;
  for (const std::int64_t number : numbers) {
    const std::int64_t bytes = sizes.at(index++);
    const auto found = by_number_.find(number);
    if (found == by_number_.end() || has_departed_) continue;
    SnapshotRecord& record = found->second.snapshot->record;
    set_size(record, bytes + count_layers(record.spec, layers));
  }
}

// A snapshot's first size counts from its start.
void SnapshotStore::set_size(SnapshotRecord& record, std::int64_t bytes) {
  const std::int64_t before = std::exchange(record.disk_bytes, bytes);
  tenants_.at(record.payer.tenant).disk_bytes += bytes - before;
  const bool is_first = !std::exchange(record.is_measured, true);
  if (bytes != before || is_first) with_.records.put(record);
  const double rate = usd_per_second(record);
  if (rate == meter_.usd_per_second(record.ledger_id)) return;
  if (is_first) {
    meter_.correct_rate(record.ledger_id, rate);
  } else {
    meter_.change_rate(record.ledger_id, rate);
  }
}

}  // namespace sandfleet
