#include "services/builds/build_run.hpp"

#include <fmt/core.h>

#include <sstream>

#include "backends/image_maker.hpp"
#include "core/at_exit.hpp"
#include "images/build.hpp"
#include "scheduler/scheduler.hpp"
#include "services/builds/buildah_output.hpp"
#include "services/builds/registry_login.hpp"
#include "services/builds/step_scripts.hpp"
#include "services/builds/template_tags.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/scripts.hpp"
#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet {
namespace {

constexpr const char* kBaseOfImages = "base";  // An alias, by default of `workspace`.
constexpr std::size_t kMostPrintedBytes = 128 * kKiB;

Template on_image(Template spec, const MadeImage& image) {
  const bool has_bash = image.facts.programs.contains("bash");
  spec.runtime = Runtime::command;
  spec.command = {"sh", "main.sh"};
  spec.main_file = spec.command.back();
  spec.shell = has_bash ? "bash" : "sh";
  spec.root = spec.packages = "";
  spec.preload = spec.prepare = spec.needs = {};
  spec.images = {{"local", image.facts.id}};
  spec.layer_bytes = image.layer_bytes;
  spec.storage = Storage::disk;
  spec.writable_root = WritableRoot::yes;
  for (const auto& [name, value] : image.facts.env) spec.env[name] = value;
  return spec;
}

// The working state of one run_build call.
class BuildRun {
 public:
  BuildRun(BuildSurroundings with, TemplateBuild& build, ImageSettings settings)
      : with_(std::move(with)),
        build_(build),
        plan_(build.plan.value()),  // NOLINT(bugprone-unchecked-optional-access)
        settings_(std::move(settings)),
        payer_{.tenant = build.request.tenant, .labels = {{"build", build.request.target.name}}},
        base_(find_base(with_, plan_, payer_.tenant)),
        stop_(build.stop.get_token()) {}

  Task<> run() {
    const std::int64_t bytes_left =
        std::max<std::int64_t>(0, with_.snapshots.check_quota(payer_.tenant) - bytes_of_sandboxes_images());
    if (bytes_left < settings_.most_bytes) {
      settings_.most_bytes = bytes_left;
      settings_.name_of_most_bytes = "what is left of the tenant's max_snapshot_mib";
    }
    const std::shared_ptr<Snapshot> system = co_await run_steps();
    Template& spec = system->record.spec;
    spec.is_built_by_tenant = true;
    spec.user = steps_.user;
    spec.work_folder = steps_.work_folder;
    const std::shared_ptr<Snapshot> built = co_await start_and_snapshot(system);
    throw_if_cancelled(stop_);
    with_.snapshots.check_quota(payer_.tenant);
    co_await with_.snapshots.store(built);
    co_await give_tags(with_.snapshots, built, build_.request.target.tags);
  }

 private:
  // The sandboxes of a deleted template keep its image on the disk, though no snapshot counts it any more.
  [[nodiscard]] std::int64_t bytes_of_sandboxes_images() const {
    std::set<std::string> counted = with_.snapshots.layers_of(payer_.tenant);
    const SandboxPage own = with_.sandboxes.list({.limit = SIZE_MAX}, {.tenant = payer_.tenant, .role = Role::run});
    std::int64_t bytes = 0;
    for (const auto& sandbox : own.sandboxes) bytes += count_layers(sandbox->spec(), counted);
    return bytes;
  }

  // The log.

  void begin_step(std::size_t number) {
    print("\n");
    build_.step = number;
    build_.log.add(fmt::format("[{}/{}] {:.300}", number, steps_.scripts.size() - 1, steps_.scripts.at(number).title));
  }

  void print(std::string_view output) {
    for (std::string& line : cutter_.cut(output)) build_.log.add(std::move(line));
  }

  [[nodiscard]] OutputSink printer() {
    return [this](std::string_view output) { print(output); };
  }

  void print_from_buildah(std::string_view output) {
    for (std::string& line : cutter_.cut(output)) {
      const BuildahLine read = buildah_.read(std::move(line));
      if (!read.printed.empty()) build_.log.add(read.printed);
      if (read.begins_script && build_.step + 1 < steps_.scripts.size()) begin_step(build_.step + 1);
    }
  }

  void log_denials(const std::vector<Denial>& denials) {
    print("\n");
    for (const Denial& denial : denials)
      build_.log.add(fmt::format("The network refused {}:{}", denial.host, denial.port));
  }

  // Sandboxes.

  // Stands for a system of which no sandbox has had files yet.
  [[nodiscard]] std::shared_ptr<Snapshot> empty_snapshot(Template spec) const {
    spec.is_for_build = true;
    spec.name = base_.home.name;
    spec.backends = {spec.backend = "local"};
    spec.warm_min = spec.warm_max = 0;
    return std::make_shared<Snapshot>(with_.scheduler,
                                      SnapshotRecord{.id = with_.snapshots.new_id(), .spec = std::move(spec)});
  }

  Task<std::shared_ptr<LongLivedSandbox>> create_sandbox(std::shared_ptr<const Snapshot> from, OwnSize size) {
    SandboxOptions options{.template_name = base_.home.name,
                           .payer = payer_,
                           .time_to_live = with_.sandboxes.usual_time_to_live(),
                           .idempotency_key = std::string(kBuildKeyPrefix) + build_.id,
                           .size = size};
    SnapshotStart start{std::move(from), MemoryWish::no, /*runs_start_command=*/false};
    const auto sandbox = co_await with_.sandboxes.create(std::move(options), stop_, std::move(start));
    sandbox->set_time_to_live(sandbox->life_left());  // The build's own deadline ends it.
    co_return sandbox;
  }

  Task<std::shared_ptr<Snapshot>> take_snapshot(std::shared_ptr<LongLivedSandbox> sandbox, MemoryWish memory,
                                                bool is_durable) {
    SnapshotOrder order{with_.snapshots.new_id(), memory, is_durable};
    co_return co_await sandbox->snapshot(std::move(order));
  }

  // Returns what the script has printed.
  Task<std::string> ask(std::shared_ptr<LongLivedSandbox> sandbox, std::string script, std::string user) {
    std::string printed;
    CommandRequest request{.argv = {"sh", "-ec", std::move(script)}, .folder = "/", .user = std::move(user)};
    OutputSink keep = [&printed](std::string_view output) {
      printed += output;
      if (printed.size() > kMostPrintedBytes) throw std::runtime_error("the variables take more than 128 KiB");
    };
    co_await run_to_success(std::move(sandbox), std::move(request), std::move(keep), stop_);
    co_return printed;
  }

  Task<> send_text(Files& files, std::string path, std::string text) {
    const std::unique_ptr<Upload> upload = files.upload(path, stop_);
    co_await upload->write(std::move(text));
    co_await upload->finish();
  }

  Task<> send_steps(std::shared_ptr<Files> files, std::string folder) {
    co_await send_text(*files, folder + '/' + kFunctionsFile, std::string(step_functions()));
    for (std::size_t number = 0; number < steps_.scripts.size(); ++number)
      co_await send_text(*files, folder + '/' + std::to_string(number), steps_.scripts[number].text);
    for (const std::string& name : plan_.archives()) {
      const std::unique_ptr<Upload> upload = files->upload(folder + '/' + file_of_archive(name), stop_);
      co_await build_.archives.at(name)->copy_to(*upload);
    }
  }

  // The steps. Each of these gives the system that they have made.

  Task<std::shared_ptr<Snapshot>> run_steps() {
    Task<std::shared_ptr<Snapshot>> running = plan_.image.empty() ? run_in_template() : run_on_image();
    try {
      co_return co_await std::move(running);
    } catch (const std::exception& error) {
      const std::string cause = buildah_.failure().empty() ? error.what() : buildah_.failure();
      if (build_.step == 0 || build_.step > plan_.steps.size()) throw std::runtime_error(cause);
      if (base_.home.network.empty())
        build_.log.add(
            fmt::format("The steps had no network, as the operator's template {} has none", base_.home.name));
      throw std::runtime_error(
          fmt::format("step {} ({:.300}): {}", build_.step, steps_.scripts[build_.step].title, cause));
    }
  }

  Task<std::shared_ptr<Snapshot>> run_on_image() {
    steps_ = write_scripts(plan_, "user", "/home/user");
    begin_step(0);
    Template spec = builder_template(base_.home, settings_);
    // A registry sends its clients on to other public hosts, for tokens and layers.
    spec.network.insert(spec.network.end(), settings_.registries.begin(), settings_.registries.end());
    spec.network.emplace_back(kPublicInternet);
    OwnSize of_tenant = with_.scheduler.tenants().limits_of(payer_.tenant).size;
    of_tenant.disk_bytes.reset();
    spec.limits = of_tenant.applied_to(spec.limits);
    const std::shared_ptr<Snapshot> builder = empty_snapshot(std::move(spec));
    LeaseRequest request{
        .template_name = base_.home.name, .payer = payer_, .snapshot = builder->source(MemoryWish::no)};
    OrRefusal<Lease> lease = co_await with_.scheduler.acquire(std::move(request), stop_);
    if (!lease) throw Refused(lease.error());

    const AtExit end([&] { log_denials(lease->denials()); });
    const std::shared_ptr<Files> files = lease->sandbox().files({});
    co_await send_steps(files, kContextInSandbox);
    const std::string login = co_await registry_login(plan_, base_.home.env, lease->sandbox(), stop_);
    ImageOrder order{plan_.image, login, dockerfile_of(kPulledImage, steps_),
                     NetworkFilter::as_template(base_.home.network), settings_};
    ImageMaker::Sink sink = [this](std::string_view output) { print_from_buildah(output); };
    image_ = co_await with_.images.make(std::move(order), lease->sandbox(), std::move(sink), stop_);
    co_return empty_snapshot(on_image(base_.home, image_));
  }

  Task<std::shared_ptr<Snapshot>> run_in_template() {
    std::shared_ptr<const Snapshot> from = base_.snapshot;
    if (!from) from = empty_snapshot(base_.home);
    const std::shared_ptr<LongLivedSandbox> sandbox = co_await create_sandbox(from, OwnSize());
    const AtExit end([&] {
      log_denials(sandbox->denials());
      sandbox->end(EndReason::deleted);
    });
    const std::string first_user = sandbox->spec().user;
    if (sandbox->spec().writable_root != WritableRoot::yes)
      throw std::runtime_error(fmt::format("template {} has no writable root", plan_.base_template));

    steps_ = write_scripts(plan_, first_user, sandbox->spec().work_folder);
    co_await send_steps(sandbox->files("root"), kStepsFolder);
    for (std::size_t number = 0; number < steps_.scripts.size(); ++number) {
      begin_step(number);
      CommandRequest request{.argv = {"sh", fmt::format("{}/{}", kStepsFolder, number)},
                             .folder = "/",
                             .user = steps_.scripts[number].user};
      co_await run_to_success(sandbox, std::move(request), printer(), stop_);
    }
    co_await ask(sandbox, std::string("rm -r ") + kStepsFolder, "root");
    const std::shared_ptr<Snapshot> system = co_await take_snapshot(sandbox, MemoryWish::no, /*is_durable=*/false);
    if (steps_.user == first_user) co_return system;
    // The worker looks a template's user up below the snapshot's files, and would not find one that a step has added.
    const std::string printed = co_await ask(sandbox, R"(id -u; echo "$HOME"; echo "$USER")", steps_.user);
    std::istringstream account(printed);
    std::string id;
    Environment& env = system->record.spec.env;
    for (std::string* line : {&id, &env["HOME"], &env["USER"]}) std::getline(account, *line);
    if (steps_.user != "user") steps_.user.replace(0, steps_.user.find(':'), std::to_string(std::stoi(id)));
    co_return system;
  }

  // The template.

  // The shell works the values out, as they may use the system's own variables.
  Task<Environment> read_variables(std::shared_ptr<LongLivedSandbox> sandbox) {
    std::string script = steps_.exports + R"(printf '%s\0')";
    for (const std::string& name : steps_.variables) script += fmt::format(R"( "${}")", name);
    const std::string printed = co_await ask(std::move(sandbox), std::move(script), std::string());
    Environment variables;
    std::istringstream values(printed);
    for (const std::string& name : steps_.variables) std::getline(values, variables[name], '\0');
    co_return variables;
  }

  Task<std::shared_ptr<Snapshot>> start_and_snapshot(std::shared_ptr<Snapshot> system) {
    std::shared_ptr<LongLivedSandbox> sandbox;
    try {
      sandbox = co_await create_sandbox(system, build_.request.size);
    } catch (const Refused& refused) {
      throw std::runtime_error(fmt::format("no sandbox starts on what the steps have made: {}", refused.what()));
    }
    const AtExit end([&sandbox] { sandbox->end(EndReason::deleted); });
    const Environment variables = co_await read_variables(sandbox);
    StartCommand command = plan_.command;
    if (command.start.empty() && base_.snapshot) command.start = base_.snapshot->record.as_template.command.start;
    if (command.ready.empty() && base_.snapshot) command.ready = base_.snapshot->record.as_template.command.ready;
    // Where processes cannot be kept, each sandbox runs the start command, and should not find what this run leaves.
    std::shared_ptr<Snapshot> snapshot = co_await take_snapshot(sandbox, MemoryWish::no, /*is_durable=*/true);
    if (!command.start.empty()) build_.log.add("Starting " + command.start);
    if (!command.start.empty() || !command.ready.empty())
      co_await run_start_command(sandbox, command, variables, printer(), stop_);
    print("\n");
    if (!command.start.empty()) {
      const auto started = co_await take_snapshot(sandbox, MemoryWish::if_possible, /*is_durable=*/true);
      if (started->record.memory_bytes > 0) {
        snapshot = started;
      } else {
        build_.log.add("Each sandbox will run the start command anew, as " + started->why_no_memory);
      }
    }

    SnapshotRecord& record = snapshot->record;
    record.name = build_.request.target.name;
    for (const auto& [name, value] : variables) record.env[name] = value;
    record.as_template = {build_.id, build_.request.target.tags, build_.request.size, std::move(command)};
    co_return snapshot;
  }

  BuildSurroundings with_;
  TemplateBuild& build_;
  const BuildPlan& plan_;
  ImageSettings settings_;
  Attribution payer_;
  BuildBase base_;
  std::stop_token stop_;
  StepScripts steps_;
  MadeImage image_;  // Kept until a record names the image.
  LineCutter cutter_;
  BuildahOutput buildah_;
};

}  // namespace

BuildBase find_base(const BuildSurroundings& with, const BuildPlan& plan, const std::string& tenant) {
  BuildBase base;
  std::string home = with.sandboxes.resolve_alias(plan.image.empty() ? plan.base_template : kBaseOfImages);
  if (plan.image.empty() && !with.scheduler.find_template(home))
    base.snapshot = with.snapshots.look_up(plan.base_template, {.tenant = tenant, .role = Role::run});
  if (base.snapshot) home = base.snapshot->record.spec.name;
  base.home = *or_throw(with.scheduler.find_template(home));
  or_throw(with.scheduler.tenants().check_template(tenant, home));
  if (std::ranges::count(base.home.backends, "local") == 0)
    throw Refused(RefusalCode::unsupported, fmt::format("builds need the backend local, which {} lacks", home));
  return base;
}

Task<> run_build(BuildSurroundings with, TemplateBuild& build, ImageSettings settings) {
  BuildRun run(std::move(with), build, std::move(settings));
  co_await run.run();
}

}  // namespace sandfleet
