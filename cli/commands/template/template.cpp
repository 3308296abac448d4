// `sandfleet template`: builds, removes and lists templates.
#include <fmt/core.h>
#include <unistd.h>

#include <memory>
#include <optional>

#include "cli/commands/commands.hpp"
#include "cli/commands/template/folder_build.hpp"
#include "cli/commands/template/image_build.hpp"
#include "cli/commands/template/own_scope.hpp"
#include "core/at_exit.hpp"
#include "daemon/config/config.hpp"
#include "daemon/images_in_use.hpp"
#include "images/collect.hpp"
#include "images/open_image.hpp"
#include "services/sandboxes/record_queue.hpp"

namespace sandfleet {
namespace {

bool makes_image(const TemplateOptions& options) { return !options.image.empty() || !options.dockerfile.empty(); }

void check_build_flags(const TemplateOptions& options) {
  const bool has_packages = !options.requirements.empty() || !options.package_json.empty();
  const int sources = static_cast<int>(!options.image.empty() || has_packages) +
                      static_cast<int>(!options.dockerfile.empty()) + static_cast<int>(!options.rootfs.empty());
  require(sources == 1,
          "give --image, --requirements, --package-json or several of them, or else --dockerfile or --rootfs");
  require(!options.dockerfile.empty() ||
              (options.context.empty() && options.build_arguments.empty() && options.target.empty()),
          "--context, --build-arg and --target go with --dockerfile");
  require(options.network.empty() || !options.dockerfile.empty() || (!options.image.empty() && has_packages),
          "--network is for the steps of a build. Give a template's own network in the config");
  require(makes_image(options) ||
              (options.login.empty() && options.authfile.empty() && options.insecure_registries.empty()),
          "--login, --authfile and --insecure-registry go with --image or --dockerfile");
  require(options.parent != options.name, "a template cannot extend itself: choose another name, or --extends");
  require(!makes_image(options) || ::geteuid() == 0,
          "--image and --dockerfile need root, because an image's files keep their owners. Use sudo, and name the "
          "daemon's folder with --data-dir");
}

// A snapshot or a checkpoint fits only the folders on which it was made.
std::set<std::string> folders_in_use(const DataFolder& data) {
  std::set<std::string> builds;
  Records records = read_records(data.sandboxes_path());
  for (const Template* spec : records.specs()) {
    for (const std::string& path : {spec->root, spec->packages})
      builds.insert(std::filesystem::path(built_folder_in(path).value_or("")).parent_path());
  }
  return builds;
}

void collect_unused_images(const TemplateOptions& options, const DataFolder& data, const PinnedFolder& store) noexcept {
  try {
    collect_images(store.path(), read_image_settings(options.config_file).unused_bytes,
                   [&] { return images_in_use(options.config_file, data); });
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sandfleet: unused images were not collected: %s\n", error.what());
  }
}

// Builds or removes the template, has the daemon reload, and clears away what is no longer needed.
void change_template(const TemplateOptions& options, const DataFolder& data) {
  const bool is_build = options.action == "build";
  const BuiltTemplates templates(data);
  std::optional<PinnedFolder> store;
  const std::filesystem::path images = std::filesystem::path("worker") / kImageStore;
  // Images have programs that are setuid root, so no other user may reach them.
  if ((is_build && makes_image(options)) || (::geteuid() == 0 && std::filesystem::exists(data.path() / images)))
    store.emplace(data.path(), images, 0700);
  bool may_daemon_name_old_images = false;
  const AtExit collect([&] {
    if (store && !may_daemon_name_old_images) collect_unused_images(options, data, *store);
  });

  std::string new_folder;
  if (!is_build) {
    templates.remove(options.name);
  } else if (makes_image(options)) {
    build_image_template(options, data, templates, *store);
  } else {
    templates.await_other_folder_builds();
    new_folder = build_folder_template(options, data, templates);
  }
  may_daemon_name_old_images = true;
  templates.reload_daemon();
  may_daemon_name_old_images = false;
  templates.remove_folders(options.name, new_folder, folders_in_use(data));
  if (is_build) fmt::print("Built the template {0}. Try: sandfleet shell --template {0}\n", options.name);
}

int manage(const TemplateOptions& options) {
  const DataFolder data(options.data_dir);
  if (options.action == "list") {
    for (const Template& spec : load_config(options.config_file, data.templates_path()).templates)
      fmt::print("{}\n", spec.name);
    return 0;
  }
  require(options.action == "build" || options.action == "remove", "give build NAME, remove NAME or list");
  require(is_plain_name(options.name) && !options.name.starts_with('.'),
          "give a name of up to 64 letters, digits, '.', '_' and '-'");
  if (options.action == "build") {
    check_build_flags(options);
    restart_in_own_scope();
  } else {
    require(std::filesystem::exists(data.templates_path()), "no template was built as " + options.name);
  }
  change_template(options, data);
  return 0;
}

}  // namespace

Action declare_template(Flags& flags) {
  auto options = std::make_shared<TemplateOptions>();
  flags.add("ACTION", &options->action, "build, remove or list");
  flags.add("NAME,--name", &options->name, "The template");
  flags.add("--image REF", &options->image, "An image: python:3.12-slim, oci:DIR:TAG or docker-archive:FILE");
  flags.add("--dockerfile FILE", &options->dockerfile, "A Dockerfile, whose steps run in a sandbox");
  flags.add("--context DIR", &options->context, "The folder that COPY reads (the Dockerfile's)");
  flags.add("--build-arg NAME=VALUE", &options->build_arguments, "A value for one of the Dockerfile's ARGs");
  flags.add("--target STAGE", &options->target, "The Dockerfile's stage to build (the last)");
  flags.add("--network ENTRY", &options->network, "What the build's steps may reach: a host, public or none");
  flags.add("--login USER@REGISTRY", &options->login, "Log in there, with the password on standard input");
  flags.add("--authfile FILE", &options->authfile, "Registries' credentials, as in Docker's config.json");
  flags.add("--insecure-registry HOST", &options->insecure_registries, "A registry that may use plain HTTP");
  flags.add("--requirements FILE", &options->requirements, "A requirements.txt to install");
  flags.add("--package-json FILE", &options->package_json, "A package.json whose dependencies to install");
  flags.add("--rootfs FILE", &options->rootfs, "A tar file from `docker export`, in place of this host's /usr");
  flags.add("--preload MODULE,...", &options->preload, "Modules to import ahead of each run");
  flags.add("--runtime NAME", &options->runtime, "python, node, bash or sh (the first that is there)");
  flags.add("--extends NAME", &options->parent, "The template whose limits it takes (workspace)");
  flags.add_data_dir(options->data_dir);
  flags.add_config(options->config_file);
  return [options] { return manage(*options); };
}

}  // namespace sandfleet
