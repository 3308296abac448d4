#include "services/sandboxes/volume_store.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/at_exit.hpp"
#include "core/backend_kinds.hpp"
#include "core/calendar.hpp"
#include "os/random.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/volume_paths.hpp"

namespace sandfleet {
namespace {

// A change of size begins a new interval in the ledger, so a volume in use is measured no more often than this.
constexpr Duration kMeasurementPeriod = std::chrono::seconds(10);
constexpr std::size_t kMostVolumeNameBytes = 128;

void check_volume_name(const std::string& name) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (!name.empty() && name.size() <= kMostVolumeNameBytes && std::ranges::all_of(name, is_allowed)) return;
  throw Refused(RefusalCode::invalid_field,
                fmt::format("name: has 1 to {} letters, digits, '_' and '-'", kMostVolumeNameBytes));
}

// One file for each 16 KiB, as is usual for ext4.
int most_files_for(std::int64_t size_bytes) {
  return static_cast<int>(std::clamp<std::int64_t>(size_bytes / (16 * kKiB), 1024, 10'000'000));
}

bool is_visible(const VolumeRecord& record, const Caller& caller) {
  return caller.sees_all() || record.tenant == caller.tenant;
}

}  // namespace

VolumeStore::VolumeStore(SandboxSurroundings with, Meter& meter, VolumeDisks& disks, std::string daemon_name,
                         VolumeSettings settings)
    : with_(std::move(with)),
      meter_(meter),
      disks_(disks),
      daemon_name_(std::move(daemon_name)),
      settings_(settings),
      next_measurement_(with_.clock.make_alarm([this] { spawn(with_.executor, measure_changed()); })) {}

void VolumeStore::adopt(std::vector<VolumeRecord> records, const OpeningBalance& balance) {
  for (VolumeRecord& record : records) {
    last_number_ = std::max(last_number_, record.number);
    if (balance.kept.contains(record.ledger_id)) {
      meter_.note_adopted(record.ledger_id);
      follow_rate(record);
    } else {
      open_in_ledger(record);
      with_.records.put(record);
    }
    count_in_quota(record);
    add(std::make_shared<Volume>(std::move(record)));
  }
}

void VolumeStore::reload(VolumeSettings settings) {
  settings_ = settings;
  for (const auto& [number, volume] : by_number_) follow_rate(volume->record);
}

void VolumeStore::check_not_departed() const {
  if (has_departed_) throw Refused({RefusalCode::draining, "the daemon is shutting down", 1});
}

// Quotas.

void VolumeStore::check_quota(const VolumeRecord& record) {
  const TenantLimits& limits = with_.scheduler.tenants().limits_of(record.tenant);
  const Tenant& tenant = tenants_[record.tenant];
  if (tenant.ids_by_name.contains(record.name))
    throw Refused(RefusalCode::already_exists,
                  fmt::format("name: tenant {} has a volume {} already", record.tenant, record.name));
  if (std::ssize(tenant.ids_by_name) >= limits.volumes) {
    throw Refused(
        RefusalCode::limit_reached,
        fmt::format("tenant {} has its {} volumes (max_volumes): delete one first", record.tenant, limits.volumes));
  }
  if (tenant.size_bytes + record.size_bytes > limits.volume_bytes) {
    throw Refused(
        RefusalCode::limit_reached,
        fmt::format("the sizes of tenant {}'s volumes would add up to {} MiB, and may be {} (max_volume_mib)",
                    record.tenant, (tenant.size_bytes + record.size_bytes) / kMiB, limits.volume_bytes / kMiB));
  }
}

void VolumeStore::count_in_quota(const VolumeRecord& record) {
  Tenant& tenant = tenants_[record.tenant];
  tenant.ids_by_name[record.name] = record.id;
  tenant.size_bytes += record.size_bytes;
}

void VolumeStore::release_quota(const VolumeRecord& record) {
  Tenant& tenant = tenants_.at(record.tenant);
  tenant.ids_by_name.erase(record.name);
  tenant.size_bytes -= record.size_bytes;
}

// Creating and deleting. A disk is there before its record and goes after it, so that a crash leaves no volume without
// its files. The next daemon discards a disk that has no record.

Task<std::shared_ptr<const Volume>> VolumeStore::create(std::string tenant, std::string name,
                                                        std::optional<std::int64_t> size_bytes) {
  check_volume_name(name);
  or_throw(with_.scheduler.tenants().check_budget(tenant));
  const auto volume = std::make_shared<Volume>();
  VolumeRecord& record = volume->record;
  record = {.id = "vol" + daemon_name_ + random_hex(20),
            .secret = random_hex(48),
            .number = ++last_number_,
            .name = std::move(name),
            .tenant = std::move(tenant),
            .created = std::chrono::floor<std::chrono::milliseconds>(with_.clock.wall_time()),
            .size_bytes = size_bytes.value_or(settings_.usual_bytes)};
  check_quota(record);
  count_in_quota(record);
  try {
    co_await disks_.create(record.id, record.size_bytes, most_files_for(record.size_bytes));
    check_not_departed();
  } catch (const Refused& refused) {
    release_quota(record);
    if (refused.code() != RefusalCode::unsupported) disks_.discard(record.id);
    throw;
  }
  open_in_ledger(record);
  with_.ledger.commit_now();
  with_.records.put(record);
  try {
    const auto committed = co_await with_.ledger.commit();
    if (!committed) throw Refused(ledger_refusal(committed.error()));
    co_await with_.records.commit();
  } catch (const Refused&) {
    spawn(with_.executor, end(volume));
    throw;
  }
  add(volume);
  co_return volume;
}

void VolumeStore::add(std::shared_ptr<Volume> volume) {
  if (volume->record.may_have_changed) note_use(*volume);
  by_id_[volume->record.id] = volume;
  by_number_[volume->record.number] = std::move(volume);
}

Task<> VolumeStore::remove(std::string id, Caller caller) {
  check_not_departed();
  const std::shared_ptr<Volume> volume = require(id, caller);
  if (volume->mounts > 0) {
    throw Refused(
        RefusalCode::volume_in_use,
        fmt::format("the volume {} is mounted in a running or paused sandbox: delete the sandboxes that have it first",
                    volume->record.name));
  }
  co_await end(volume);
}

Task<> VolumeStore::end(std::shared_ptr<Volume> volume) {
  if (has_departed_) co_return;
  const VolumeRecord& record = volume->record;
  by_id_.erase(record.id);
  by_number_.erase(record.number);
  release_quota(record);
  meter_.close(record.ledger_id, "deleted");
  with_.records.erase(record);
  try {
    co_await with_.records.commit();
  } catch (const Refused& refused) {
    // Deleting is how a full disk is freed, and the record goes with a later write.
    spdlog::warn("the record of the deleted volume {} is still there: {}", record.id, refused.what());
  }
  disks_.discard(record.id);
}

// Finding.

std::shared_ptr<Volume> VolumeStore::require(const std::string& id, const Caller& caller) const {
  auto found = by_id_.find(id);
  if (found != by_id_.end() && is_visible(found->second->record, caller)) return found->second;
  const auto tenant = tenants_.find(caller.tenant);
  if (tenant != tenants_.end() && tenant->second.ids_by_name.contains(id)) {
    found = by_id_.find(tenant->second.ids_by_name.at(id));
    if (found != by_id_.end()) return found->second;
  }
  throw Refused(RefusalCode::not_found, fmt::format("the volume {:.128} was not found", id));
}

std::shared_ptr<const Volume> VolumeStore::find_any(const std::string& id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

VolumePage VolumeStore::list(const Caller& caller, std::optional<std::int64_t> after, std::size_t limit) const {
  VolumePage page;
  const auto newest = std::make_reverse_iterator(by_number_.lower_bound(after.value_or(INT64_MAX)));
  for (auto each = newest; each != by_number_.rend() && !page.next; ++each) {
    if (!is_visible(each->second->record, caller)) continue;
    if (page.volumes.size() == limit) {
      page.next = page.volumes.back()->record.number;
    } else {
      page.volumes.push_back(each->second);
    }
  }
  return page;
}

// Using.

Task<std::shared_ptr<Files>> VolumeStore::open_files(std::string id, Caller caller) {
  const std::shared_ptr<Volume> volume = require(id, caller);
  const std::shared_ptr<Files> files = co_await disks_.open(volume->record.id);
  if (!by_id_.contains(volume->record.id)) std::ignore = require(volume->record.id, caller);
  note_use(*volume);
  ++volume->file_requests;
  co_return std::shared_ptr<Files>(files.get(), [files, volume](Files* /*same*/) { --volume->file_requests; });
}

// Not even an admin key can give a sandbox another tenant's volume.
void VolumeStore::resolve(std::vector<VolumeMount>& mounts, const std::string& tenant, const Template& spec) const {
  if (std::ranges::count(spec.backends, backend()) == 0) {
    throw Refused(RefusalCode::unsupported,
                  fmt::format("volumes need the backend {}, which template {} does not have", backend(), spec.name));
  }
  check_volume_mounts(mounts, spec);
  for (VolumeMount& mount : mounts) {
    const std::shared_ptr<Volume> volume =
        require(mount.id.empty() ? mount.name : mount.id, {.tenant = tenant, .role = Role::run});
    mount.id = volume->record.id;
    mount.name = volume->record.name;
  }
}

VolumeStore::Mounted VolumeStore::note_mounted(const std::vector<VolumeMount>& mounts) {
  std::vector<std::shared_ptr<Volume>> volumes;
  for (const VolumeMount& mount : mounts) {
    const auto found = by_id_.find(mount.id);
    if (found == by_id_.end()) continue;  // A backup can have a sandbox without its volume.
    ++volumes.emplace_back(found->second)->mounts;
    note_use(*found->second);
  }
  return std::make_shared<AtExit>([volumes = std::move(volumes)] {
    for (const std::shared_ptr<Volume>& volume : volumes) --volume->mounts;
  });
}

// Measuring and charging. A volume is measured for as long as it is in use, and once more after that.

double VolumeStore::usd_per_second(const VolumeRecord& record) const {
  return static_cast<double>(record.used_bytes) / kGiB * settings_.usd_per_gib_month / to_seconds(kPriceMonth);
}

void VolumeStore::open_in_ledger(VolumeRecord& record) {
  const Template row{.name = std::string(kVolumeBackend),
                     .backend = std::string(kVolumeBackend),
                     .limits = {.memory_bytes = 0, .cpu = 0}};
  record.ledger_id = meter_.open(row, usd_per_second(record), SandboxState::paused, {.tenant = record.tenant});
}

void VolumeStore::follow_rate(const VolumeRecord& record) {
  const double rate = usd_per_second(record);
  if (rate != meter_.usd_per_second(record.ledger_id)) meter_.change_rate(record.ledger_id, rate);
}

void VolumeStore::note_use(Volume& volume) {
  if (has_departed_) return;
  if (!std::exchange(volume.record.may_have_changed, true)) with_.records.put(volume.record);
  to_measure_.insert(volume.record.id);
  if (!std::exchange(is_measurement_due_, true)) next_measurement_->set(with_.clock.now() + kMeasurementPeriod);
}

Task<std::shared_ptr<const Volume>> VolumeStore::find_measured(std::string id, Caller caller) {
  const std::shared_ptr<Volume> volume = require(id, caller);
  if (volume->record.may_have_changed) co_await measure(volume);
  co_return volume;
}

Task<> VolumeStore::measure(std::shared_ptr<Volume> volume) {
  VolumeRecord& record = volume->record;
  if (volume->mounts + volume->file_requests == 0) to_measure_.erase(record.id);  // A later use puts it back.
  std::int64_t bytes = 0;
  try {
    bytes = co_await disks_.measure(record.id);
  } catch (const Refused& refused) {
    spdlog::debug("volume {}: {}", record.id, refused.what());
    if (by_id_.contains(record.id)) note_use(*volume);
    co_return;
  }
  if (has_departed_ || !by_id_.contains(record.id)) co_return;
  const bool is_in_use = to_measure_.contains(record.id);
  if (bytes == record.used_bytes && is_in_use) co_return;
  record.used_bytes = bytes;
  record.may_have_changed = is_in_use;
  with_.records.put(record);
  follow_rate(record);
}

Task<> VolumeStore::measure_changed() {
  const std::set<std::string> ids = to_measure_;
  for (const std::string& id : ids) {
    if (has_departed_) co_return;
    if (by_id_.contains(id)) {
      co_await measure(by_id_.at(id));
    } else {
      to_measure_.erase(id);
    }
  }
  is_measurement_due_ = !to_measure_.empty();
  if (is_measurement_due_) next_measurement_->set(with_.clock.now() + kMeasurementPeriod);
}

}  // namespace sandfleet
