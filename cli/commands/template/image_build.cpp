#include "cli/commands/template/image_build.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "cli/client/client_daemon.hpp"
#include "cli/client/private_sandbox.hpp"
#include "cli/commands/template/definition.hpp"
#include "cli/commands/template/registry_access.hpp"
#include "cli/progress.hpp"
#include "core/egress_rules.hpp"
#include "images/build.hpp"
#include "images/fetch.hpp"
#include "images/package_recipe.hpp"
#include "images/unpack.hpp"
#include "os/files.hpp"
#include "report/text.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// Shows a build on standard error, and stops it at an interrupt.
class TerminalObserver : public BuildObserver {
 public:
  void on_progress(const std::string& step, std::int64_t bytes) override {
    require(interrupted_by() == 0, "interrupted");
    if (!progress_ || step != step_) progress_.emplace(step_ = step);
    progress_->update_bytes(bytes);
  }

  void on_output(std::string_view text) override {
    progress_.reset();
    std::string plain(text);  // A step must not command root's terminal.
    std::erase_if(plain, [](unsigned char each) { return each < ' ' && each != '\n' && each != '\r' && each != '\t'; });
    fmt::print(stderr, "{}", plain);
  }

 private:
  std::string step_;
  std::optional<Progress> progress_;
};

Recipe dockerfile_recipe(const TemplateOptions& options) {
  const fs::path file = existing_file(options.dockerfile);
  require(fs::file_size(file) <= kMiB, options.dockerfile + " is larger than a Dockerfile may be, 1 MiB");
  const fs::path context =
      options.context.empty() ? fs::absolute(options.dockerfile).parent_path() : fs::path(options.context);
  require(fs::is_directory(context), "the context " + context.string() + " is missing, or not a folder");
  Recipe recipe{.dockerfile = read_file(file), .context = fs::canonical(context), .target = options.target};
  for (const std::string& argument : options.build_arguments) {
    const std::size_t equals = argument.find('=');
    require(equals != std::string::npos && equals > 0, "give --build-arg as NAME=VALUE");
    recipe.arguments[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  return recipe;
}

// The working state of one build_image_template call.
class ImageBuild {
 public:
  ImageBuild(const TemplateOptions& options, const DataFolder& data, const PinnedFolder& store)
      : options_(options),
        data_(data),
        registries_(read_registry_access(options)),
        config_(load_provisional_config()),
        draft_(store.path()) {}

  // Returns the definition of a template that has worked.
  std::string run() {
    const FetchedImage fetched = options_.dockerfile.empty() ? from_image() : from_dockerfile();
    const ImageFacts facts = examine_image(draft_, unpack_image(job_, fetched), fetched.image.config);
    for (const BaseImage& base : bases_) keep_blobs(job_, base.fetched);
    for (const std::string& name : facts.unusable_variables)
      observer_.on_output("sandfleet: a template cannot have the image's variable " + printable(name) + '\n');
    std::string definition = image_definition(options_, facts, own_template(config_).writable_root != WritableRoot::no);
    try_out(load_with(definition));
    return definition;
  }

 private:
  [[nodiscard]] Config load_with(const std::string& definition) const {
    return load_config_with(options_.config_file, data_.templates_path(), options_.name, definition);
  }

  [[nodiscard]] Config load_provisional_config() const {
    try {
      return load_with(provisional_definition(options_, /*has_writable_root=*/false));
    } catch (const std::runtime_error&) {
      // The config may state a `user` or a `work_folder` that needs one. If the fault is another, this throws too.
      return load_with(provisional_definition(options_, /*has_writable_root=*/true));
    }
  }

  [[nodiscard]] const Template& own_template(const Config& config) const {
    const auto found = std::ranges::find(config.templates, options_.name, &Template::name);
    require(found != config.templates.end(), "the config disables the template " + options_.name);
    return *found;
  }

  FetchedImage from_image() {
    const ImageReference reference = parse_reference(options_.image);
    if (options_.requirements.empty() && options_.package_json.empty()) return fetch_new_layers(job_, reference);

    Recipe recipe =
        package_recipe(file_in_its_folder(options_.requirements), file_in_its_folder(options_.package_json));
    const Template builder = choose_builder(package_index_hosts());
    bases_.push_back({{kPackagesBase, kPackagesBase}, fetch_whole_image(job_, reference)});
    FetchedImage built = build_in_sandbox(builder, std::move(recipe));
    built.image.config = bases_.front().fetched.image.config;
    return built;
  }

  FetchedImage from_dockerfile() {
    const Recipe recipe = dockerfile_recipe(options_);
    const Template builder = choose_builder({});
    bases_ = fetch_bases(job_, recipe);
    return build_in_sandbox(builder, recipe);
  }

  // The builder's network is that of --network, or else the template's, or else `usual_network`.
  [[nodiscard]] Template choose_builder(std::vector<std::string> usual_network) const {
    Template builder = builder_template(own_template(config_), config_.images);
    if (builder.network.empty()) builder.network = std::move(usual_network);
    if (!options_.network.empty()) builder.network = options_.network;
    if (builder.network == std::vector<std::string>{"none"}) builder.network.clear();
    std::ignore = EgressRules(builder.network);  // Throws for a bad entry.
    return builder;
  }

  FetchedImage build_in_sandbox(const Template& builder, Recipe recipe) {
    recipe.left_out = {fs::canonical(data_.path()), draft_.store()};
    require(!(recipe.context / "").string().starts_with((recipe.left_out.front() / "").string()),
            "the context may not be in the data folder");
    PrivateSandbox sandbox(config_, builder, draft_);
    return build_image(job_, recipe, bases_, sandbox);
  }

  // Runs an empty program in a long-lived sandbox. A run would write a file in the work folder, which an image's user
  // may be unable to do.
  void try_out(const Config& config) {
    Template spec = own_template(config);
    // The daemon's user can write definitions, and must not get root's access to the host's files through one.
    if (!spec.mounts.empty()) spec.prepare.clear();
    spec.mounts.clear();
    require(!spec.needs_host_folders(), "an image cannot go with root or packages: extend another template");
    spec.backends = {"local"};
    spec.limits.timeout = std::min(spec.limits.timeout, spec.start_timeout);
    const std::string& program = spec.command.front();
    const bool is_known = program == "python3" || program == "node" || program == "bash" || program == "sh";
    PrivateSandbox sandbox(config, spec, draft_);
    if (!is_known) return;
    std::string said;
    const std::string status = sandbox.run({program, program == "node" ? "-e" : "-c", ""}, [&](std::string_view text) {
      observer_.on_progress("Trying the template", 0);
      if (said.size() < 2000) said += text;
    });
    said.erase(said.find_last_not_of('\n') + 1);
    require(status == "ok", fmt::format("{} fails in the image ({}): {}", program, status, said));
  }

  const TemplateOptions& options_;
  const DataFolder& data_;
  RegistryAccess registries_;
  Config config_;
  Draft draft_;
  TerminalObserver observer_;
  ImageJob job_{draft_, config_.images, registries_, observer_};
  std::vector<BaseImage> bases_;
};

}  // namespace

void build_image_template(const TemplateOptions& options, const DataFolder& data, const BuiltTemplates& templates,
                          const PinnedFolder& store) try {
  ImageBuild build(options, data, store);
  defer_interrupts();
  const std::string definition = build.run();
  require(interrupted_by() == 0, "interrupted");
  templates.write(options.name, definition);
} catch (const std::exception& error) {
  // A message may quote the image, which must not be able to drive the terminal.
  throw std::runtime_error(interrupted_by() == 0 ? printable(error.what()) : "interrupted");
}

}  // namespace sandfleet
