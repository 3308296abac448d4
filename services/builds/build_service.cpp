#include "services/builds/build_service.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "backends/image_maker.hpp"
#include "images/reference.hpp"
#include "os/random.hpp"
#include "scheduler/scheduler.hpp"
#include "services/builds/build_run.hpp"
#include "services/builds/template_tags.hpp"
#include "services/sandboxes/own_size.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostBuildsOfTenant = 32;  // When they are all unfinished, it can open no more.
constexpr std::size_t kMostArchivesOfTenant = 500;
constexpr Duration kLongestWait = std::chrono::hours(1);
constexpr Duration kTimeToCloseImages = std::chrono::minutes(1);
constexpr Duration kCheckEvery = std::chrono::seconds(1);

std::string random_uuid() {
  return fmt::format("{}-{}-4{}-8{}-{}", random_hex(8), random_hex(4), random_hex(4).substr(1), random_hex(4).substr(1),
                     random_hex(12));
}

bool has_all_inputs(const TemplateBuild& build) {
  return build.plan && std::ranges::all_of(build.plan->archives(),
                                           [&build](const std::string& name) { return build.archives.contains(name); });
}

void check_image(const std::string& image, const std::vector<std::string>& registries) try {
  const std::string registry = parse_registry_reference(image).registry;
  if (std::ranges::count(registries, registry) == 0)
    throw std::runtime_error("the operator has not allowed the registry " + registry + " (images.registries)");
} catch (const std::runtime_error& error) {
  throw Refused(RefusalCode::invalid_field, fmt::format("image: {}", error.what()));
}

// Drops each part of the size that is beyond its bound and may be lowered, and says so in the log.
void lower_size(TemplateBuild& build, const Limits& bounds) {
  OwnSize& size = build.request.size;
  const OwnSize& lowered = build.request.lowered_up_to;
  if (size.cpu > bounds.cpu && size.cpu <= lowered.cpu) {
    size.cpu.reset();
    build.log.add(fmt::format("Sandboxes will have cpu = {}, which is the most that the operator allows", bounds.cpu));
  }
  if (size.memory_bytes > bounds.memory_bytes && size.memory_bytes <= lowered.memory_bytes) {
    size.memory_bytes.reset();
    build.log.add(fmt::format("Sandboxes will have {} MiB of memory, which is the most that the operator allows",
                              bounds.memory_bytes / kMiB));
  }
}

}  // namespace

BuildService::BuildService(BuildSurroundings with, std::string folder, ImageSettings settings)
    : with_(std::move(with)),
      folder_(std::move(folder)),
      settings_(std::move(settings)),
      check_(with_.clock.make_alarm([this] { check_deadlines_and_budgets(); })),
      second_collection_(with_.clock.make_alarm([this] { begin_collecting(); })) {}

void BuildService::end_leftover_sandboxes() const {
  const SandboxPage all = with_.sandboxes.list({.limit = SIZE_MAX}, {.tenant = kOperator, .role = Role::admin});
  for (const std::shared_ptr<LongLivedSandbox>& sandbox : all.sandboxes) {
    if (sandbox->options().idempotency_key.starts_with(kBuildKeyPrefix)) sandbox->end(EndReason::deleted);
  }
}

void BuildService::check_is_not_operators(const std::string& name) const {
  if (with_.scheduler.find_template(with_.sandboxes.resolve_alias(name)))
    throw Refused(RefusalCode::forbidden,
                  fmt::format("template {} is the operator's, and cannot be changed here", name));
}

std::shared_ptr<TemplateBuild> BuildService::open(BuildRequest request) {
  if (departure_.stop_requested()) throw Refused({RefusalCode::draining, "the daemon is shutting down", 1});
  if (settings_.most_builds == 0)
    throw Refused(RefusalCode::forbidden, "the operator has turned builds off (images.max_builds)");
  check_is_not_operators(request.target.name);
  or_throw(with_.scheduler.tenants().check_budget(request.tenant));
  with_.snapshots.check_quota(request.tenant);
  auto& own = tenants_[request.tenant].builds;
  if (own.size() == kMostBuildsOfTenant) {
    const auto oldest = std::find_if(own.rbegin(), own.rend(), [](const auto& each) { return each->has_ended(); });
    if (oldest == own.rend())
      throw Refused(RefusalCode::limit_reached, fmt::format("this tenant has {} unfinished builds", own.size()));
    by_id_.erase((*oldest)->id);
    own.erase(std::next(oldest).base());
  }
  auto build = std::make_shared<TemplateBuild>(TemplateBuild{.id = random_uuid(),
                                                             .upload_secret = random_hex(48),
                                                             .request = std::move(request),
                                                             .created = with_.clock.wall_time(),
                                                             .log = BuildLog(with_.clock),
                                                             .deadline = with_.clock.now() + kLongestWait});
  own.push_front(by_id_[build->id] = build);
  if (unfinished_.empty()) check_->set(with_.clock.now() + kCheckEvery);
  unfinished_.push_back(build);
  return build;
}

void BuildService::set_plan(TemplateBuild& build, BuildPlan plan) {
  if (build.plan || build.state != BuildState::waiting)
    throw Refused(RefusalCode::already_exists, "the build has been started already, or has ended");
  try {
    take_plan(build, std::move(plan));
  } catch (const Refused& refused) {
    cancel(build, refused.what());
    throw;
  }
  start_those_due();
}

void BuildService::take_plan(TemplateBuild& build, BuildPlan plan) {
  check_plan(plan);
  if (!plan.image.empty()) check_image(plan.image, settings_.registries);
  const Template home = find_base(with_, plan, build.request.tenant).home;
  const OwnSize& of_tenant = with_.scheduler.tenants().limits_of(build.request.tenant).size;
  lower_size(build, of_tenant.applied_to(home.limits));
  std::ignore = checked_size(build.request.size, home.name, home.limits, of_tenant);
  if (build.request.least_disk_bytes > home.limits.on_disk_bytes) {
    throw Refused(RefusalCode::forbidden,
                  fmt::format("disk_mib: template {} allows at most {}", home.name, home.limits.on_disk_bytes / kMiB));
  }
  build.steps = plan.steps.size();
  build.plan = std::move(plan);
}

std::shared_ptr<Archive> BuildService::new_archive(const Builds& builds, const std::string& name) {
  if (!is_plain_name(name))
    throw Refused(RefusalCode::invalid_field, "an archive's name has up to 64 letters, digits, '.', '_' and '-'");
  if (std::ranges::count(builds, BuildState::waiting, &TemplateBuild::state) == 0)
    throw Refused(RefusalCode::already_exists, "the build has been started already, or has ended");
  Tenant& tenant = tenants_.at(builds.front()->request.tenant);
  std::size_t archives = 0;
  for (const auto& build : tenant.builds) archives += build->archives.size();
  if (archives >= kMostArchivesOfTenant)
    throw Refused(RefusalCode::limit_reached,
                  fmt::format("this tenant's unfinished builds have {} archives", archives));
  return std::make_shared<Archive>(folder_, archive_thread_, tenant.archive_bytes);
}

void BuildService::add_archive(const Builds& builds, const std::string& name, const std::shared_ptr<Archive>& archive) {
  for (const auto& build : builds) {
    if (build->state == BuildState::waiting) build->archives[name] = archive;
  }
  start_those_due();
}

// One tenant gets at most half of the turns, so that another's build need not wait for all of its builds.
void BuildService::start_those_due() {
  for (const std::shared_ptr<TemplateBuild>& build : unfinished_) {
    if (running_ >= settings_.most_builds) return;
    int& tenants_running = tenants_.at(build->request.tenant).running;
    if (build->state != BuildState::waiting || tenants_running * 2 >= settings_.most_builds) continue;
    if (!has_all_inputs(*build)) continue;
    ++running_;
    ++tenants_running;
    build->state = BuildState::building;
    build->deadline = with_.clock.now() + settings_.build_timeout;
    spawn(with_.executor, run(build));
  }
}

Task<> BuildService::run(std::shared_ptr<TemplateBuild> build) {
  BuildState state = BuildState::ready;
  try {
    co_await run_build(with_, *build, settings_);
    build->error.clear();  // A stop may have come too late.
  } catch (const std::exception& error) {
    state = BuildState::error;
    if (build->error.empty()) build->error = std::string(error.what()).substr(0, 8 * kKiB);
  }
  const bool may_leave_image = !build->plan->image.empty();  // NOLINT(bugprone-unchecked-optional-access)
  --running_;
  --tenants_.at(build->request.tenant).running;
  end(*build, state);
  if (may_leave_image) collect_images_soon();
  start_those_due();
  work_ended_.notify();
}

void BuildService::end(TemplateBuild& build, BuildState state) {
  build.state = state;
  build.log.add(state == BuildState::ready ? "The template is ready" : "The build failed: " + build.error);
  build.log.close();
  build.plan.reset();
  build.archives.clear();
  unfinished_.remove(by_id_.at(build.id));
}

void BuildService::cancel(TemplateBuild& build, std::string why) {
  if (build.has_ended() || build.stop.stop_requested()) return;
  build.error = std::move(why);
  build.stop.request_stop();
  if (build.state == BuildState::waiting) end(build, BuildState::error);
}

void BuildService::check_deadlines_and_budgets() {
  for (const std::shared_ptr<TemplateBuild>& build : std::list(unfinished_)) {
    if (const OrRefusal<void> budget = with_.scheduler.tenants().check_budget(build->request.tenant); !budget)
      cancel(*build, budget.error().detail);
    if (with_.clock.now() < build->deadline) continue;
    cancel(*build, build->state == BuildState::waiting ? "it waited for an hour for its steps, its archives or its turn"
                                                       : "it took longer than images.build_timeout_s");
  }
  if (!unfinished_.empty()) check_->set(with_.clock.now() + kCheckEvery);
}

std::shared_ptr<TemplateBuild> BuildService::look_up(const std::string& id, const Caller& caller) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return nullptr;
  return caller.sees_all() || found->second->request.tenant == caller.tenant ? found->second : nullptr;
}

std::shared_ptr<TemplateBuild> BuildService::find_by_secret(
    const std::string& id, const std::function<bool(const std::string&)>& is_given) const {
  const auto found = by_id_.find(id);
  if (found != by_id_.end() && is_given(found->second->upload_secret)) return found->second;
  throw Refused(RefusalCode::unauthorized, "the link is not that of a build which waits for files");
}

std::shared_ptr<TemplateBuild> BuildService::find(const std::string& id, const Caller& caller) const {
  if (auto build = look_up(id, caller)) return build;
  throw Refused(RefusalCode::not_found,
                fmt::format("the build {:.100} was not found: a daemon knows only a tenant's last {} since its start",
                            id, kMostBuildsOfTenant));
}

BuildService::Builds BuildService::waiting_builds(const std::string& tenant, const std::string& name) const {
  Builds builds;
  if (!tenants_.contains(tenant)) return builds;
  for (const auto& build : tenants_.at(tenant).builds) {
    if (build->state == BuildState::waiting && build->request.target.name == name) builds.push_back(build);
  }
  return builds;
}

Task<> BuildService::remove_template(std::string tenant, std::string name, std::optional<std::set<std::string>> tags) {
  const auto builds = with_.snapshots.templates_of(tenant, name);
  if (builds.empty()) check_is_not_operators(name);
  co_await remove_tags(with_.snapshots, std::move(tenant), std::move(name), std::move(tags));
  if (std::ranges::any_of(builds, [](const auto& build) { return !build->record.spec.layer_bytes.empty(); }))
    collect_images_soon();
}

// An image that has just been used is open for a little longer, so one collection may not be enough.
void BuildService::collect_images_soon() {
  second_collection_->set(with_.clock.now() + kTimeToCloseImages);
  begin_collecting();
}

void BuildService::begin_collecting() {
  is_collection_due_ = true;
  if (!departure_.stop_requested() && !std::exchange(is_collecting_, true)) spawn(with_.executor, collect_images());
}

Task<> BuildService::collect_images() {
  while (std::exchange(is_collection_due_, false) && !departure_.stop_requested()) {
    try {
      co_await with_.images.collect(settings_.unused_bytes, departure_.get_token());
    } catch (const std::exception& error) {
      if (!departure_.stop_requested()) spdlog::warn("unused images were not collected: {}", error.what());
    }
  }
  is_collecting_ = false;
  work_ended_.notify();
}

void BuildService::depart() {
  departure_.request_stop();
  for (const std::shared_ptr<TemplateBuild>& build : std::list(unfinished_)) cancel(*build, "the daemon is stopping");
}

Task<> BuildService::await_end() {
  while (running_ > 0 || is_collecting_) co_await work_ended_.wait();
}

}  // namespace sandfleet
