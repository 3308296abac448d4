#include "daemon/config/templates.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <ranges>

#include "core/egress_rules.hpp"
#include "daemon/config/backends.hpp"

namespace sandfleet {
namespace {

void read_program(ConfigTable& table, Template& spec) {
  if (const auto name = table.choice("runtime", {"python", "node", "bash"})) {
    const std::map<std::string, Runtime> runtimes{
        {"python", Runtime::python}, {"node", Runtime::node}, {"bash", Runtime::bash}};
    if (runtimes.at(*name) != spec.runtime) spec.preload.clear();
    use_runtime(spec, runtimes.at(*name));
  }
  if (auto command = table.list("command")) {
    if (table.has("runtime")) table.fail("command", "cannot go with runtime");
    if (command->empty() || command->front().empty()) table.fail("command", "must begin with a program");
    spec.runtime = Runtime::command;
    spec.command = std::move(*command);
    spec.preload.clear();
  }
  const bool is_command = spec.runtime == Runtime::command;
  if (auto interpreter = table.text("interpreter")) {
    if (is_command || interpreter->empty()) table.fail("interpreter", "must name the program of a runtime");
    spec.command.front() = std::move(*interpreter);
  }
  if (auto file = table.text("main_file")) {
    if (!is_command) table.fail("main_file", "goes with command");
    if (file->empty() || file->starts_with('.') || file->find('/') != std::string::npos) {
      table.fail("main_file", "must be a plain file name");
    }
    spec.main_file = std::move(*file);
  }
}

void read_warm_up(ConfigTable& table, Template& spec) {
  if (auto modules = table.list("preload")) {
    if (!modules->empty() && spec.runtime != Runtime::python && spec.runtime != Runtime::node) {
      table.fail("preload", "is for the runtimes python and node");
    }
    spec.preload = std::move(*modules);
  }
  spec.zygote = table.flag("zygote").value_or(spec.zygote);
  spec.prepare = table.list("prepare").value_or(spec.prepare);

  ConfigTable variables = table.table("env");
  for (const std::string& name : variables.keys()) {
    if (!is_variable_name(name)) variables.fail(name, "a name has only letters, digits and _, and no digit first");
    spec.env[name] = variables.text(name).value_or("");
  }
}

void read_limits(ConfigTable& table, Limits& limits) {
  table.read_seconds("timeout_s", limits.timeout, 0.001);
  table.read_mib("memory_mib", limits.memory_bytes, 8, kMiB);
  limits.cpu = table.number("cpu", 0.01, 1024).value_or(limits.cpu);
  table.read_count("output_bytes", limits.output_bytes, 16, 256 * kMiB);
  table.read_mib("disk_mib", limits.disk_bytes, 1, kMiB);
  if (table.has("disk_mib")) limits.on_disk_bytes = limits.disk_bytes;
  table.read_count("max_files", limits.files, 16, 100'000'000);
  table.read_count("max_processes", limits.processes, 2, 1'000'000);
  table.read_count("max_open_files", limits.open_files, 64, 1'000'000);
  table.read_count("max_terminals", limits.terminals, 0, 1024);
}

// An image's WORKDIR can be anywhere. Without a writable root the work folder is a mount, for which only some places
// are free.
void check_work_folder(const ConfigTable& table, const Template& spec) {
  const std::filesystem::path path(spec.work_folder);
  if (spec.writable_root == WritableRoot::yes) {
    if (!path.is_absolute() || path != path.lexically_normal() || (path != "/" && !path.has_filename()))
      table.fail("work_folder", "must be an absolute path, with no . or .. or final slash");
    return;
  }
  const std::string name = path.filename();
  if (spec.work_folder != "/work" && (spec.work_folder != "/home/" + name || !is_plain_name(name) || name[0] == '.'))
    table.fail("work_folder", "must be /work or /home/NAME, unless writable_root is true");
}

void read_root_user(ConfigTable& table, Template& spec) {
  if (const auto is_writable = table.flag("writable_root"))
    spec.writable_root = *is_writable ? WritableRoot::yes : WritableRoot::no;
  const bool has_unlayered_folder = !spec.root.empty() || (!spec.packages.empty() && spec.images.contains("local"));
  const bool has_no_layer = spec.storage == Storage::memory || has_unlayered_folder;
  if (spec.writable_root == WritableRoot::if_possible && has_no_layer) spec.writable_root = WritableRoot::no;
  if (spec.writable_root == WritableRoot::yes) {
    if (has_unlayered_folder) table.fail("writable_root", "cannot go with root, or with packages on top of an image");
    if (table.has("storage") && spec.storage == Storage::memory)
      table.fail("storage", "must be \"disk\" with writable_root");
    spec.storage = Storage::disk;
  }
  spec.user = table.text("user").value_or(spec.user);
  if (spec.user.empty()) table.fail("user", "must name a user");
  if (spec.user != "user" && spec.writable_root != WritableRoot::yes) table.fail("user", "needs writable_root = true");
  spec.shell = table.text("shell").value_or(spec.shell);
  if (spec.shell.empty()) table.fail("shell", "must name a program");
}

void read_folders(ConfigTable& table, Template& spec) {
  spec.work_folder = table.text("work_folder").value_or(spec.work_folder);
  if (const auto storage = table.choice("storage", {"memory", "disk"}))
    spec.storage = storage == "disk" ? Storage::disk : Storage::memory;
  for (const auto& [key, folder] : {std::pair{"root", &spec.root}, std::pair{"packages", &spec.packages}}) {
    *folder = table.text(key).value_or(*folder);
    if (!folder->empty() && !folder->starts_with('/')) table.fail(key, "must be an absolute path");
  }
}

void read_network(ConfigTable& table, Template& spec) {
  if (table.is_text("network")) {
    spec.network.assign(table.choice("network", {"none", kPublicInternet}) == "none" ? 0 : 1,
                        std::string(kPublicInternet));
  } else {
    spec.network = table.list("network").value_or(spec.network);
  }
  try {
    std::ignore = EgressRules(spec.network);
  } catch (const std::invalid_argument& error) {
    table.fail("network", error.what());
  }
  // Chromium is too large to keep warm unless its template has a network to browse.
  if (spec.name == "browser" && !spec.network.empty()) spec.warm_min = 1;
}

Credential read_credential(ConfigTable table) {
  Credential credential;
  for (const std::string& name : table.keys()) {
    std::string* value = nullptr;
    if (table.is_text(name)) {
      value = &(credential.headers[name] = table.text(name).value_or(""));
    } else {
      ConfigTable detail = table.table(name);
      value = &(credential.basic_headers[name] = detail.text("basic").value_or(""));
      if (value->find(':') == std::string::npos) detail.fail("basic", "must be USER:PASSWORD");
      detail.refuse_unknown_keys();
    }
    try {
      check_credential_header(name, *value);
    } catch (const std::invalid_argument& error) {
      table.fail(name, error.what());
    }
  }
  return credential;
}

// Call it after the network and the backends have been read. An inherited credential for a host that is not in this
// template's network is never used.
void read_credentials(ConfigTable& table, Template& spec) {
  if (spec.network.empty()) spec.credentials.reset();
  if (table.has("credentials") && spec.network.empty()) table.fail("credentials", "needs a network");
  if (table.has("credentials")) spec.credentials.emplace();
  if (!spec.credentials) return;
  if (spec.backends != Template().backends)
    table.fail("backends", "must be only local, as the template has credentials");
  ConfigTable hosts = table.table("credentials");
  for (const std::string& key : hosts.keys()) {
    try {
      const auto [host, port] = parse_credential_host(key);
      if (!EgressRules(spec.network).allows_host(host, port)) hosts.fail(key, "is not in the template's network");
      if (!spec.credentials->emplace(credential_key(host, port), read_credential(hosts.table(key))).second)
        hosts.fail(key, "names the same host as another entry");
    } catch (const std::invalid_argument& error) {
      hosts.fail(key, error.what());
    }
  }
}

// Checks where a mount appears in the sandbox. Mounts are made in the base, and each sandbox then covers some top-level
// folders with its own, so those cannot hold a mount.
void check_target(const ConfigTable& mounts, const std::string& target, const Template& spec) {
  const std::filesystem::path path(target);
  if (!path.is_absolute() || !path.has_filename() || path != path.lexically_normal()) {
    mounts.fail(target, "the key must be the folder's place in the sandbox, such as \"/data\"");
  }
  constexpr auto kTaken = std::to_array<std::string_view>({"bin", "dev", "etc", "home", "lib", "lib64", "node_modules",
                                                           "proc", "sandfleet", "sbin", "sys", "tmp", "usr", "work"});
  const std::string top = *std::next(path.begin());
  if (std::ranges::count(kTaken, top) > 0)
    mounts.fail(target, fmt::format("/{} is the sandbox's own: choose such as /data or /mnt/data", top));
  for (const Mount& other : spec.mounts) {
    if (target.starts_with(other.target + '/') || other.target.starts_with(target + '/'))
      mounts.fail(target, "is nested with " + other.target);
  }
}

void read_mounts(ConfigTable& table, Template& spec) {
  if (table.has("mounts")) spec.mounts.clear();
  ConfigTable mounts = table.table("mounts");
  for (const std::string& target : mounts.keys()) {
    check_target(mounts, target, spec);
    Mount& mount = spec.mounts.emplace_back(Mount{.target = target});
    if (mounts.is_text(target)) {
      mount.source = mounts.text(target).value_or("");
    } else {
      ConfigTable detail = mounts.table(target);
      mount.source = detail.text("source").value_or("");
      mount.is_writable = detail.flag("writable").value_or(false);
      detail.refuse_unknown_keys();
    }
    if (!mount.source.starts_with('/')) mounts.fail(target, "its source must be an absolute path");
  }
}

void read_pool(ConfigTable& table, Template& spec) {
  table.read_seconds("start_timeout_s", spec.start_timeout, 0.001);
  table.read_count("warm_min", spec.warm_min, 0, kMostWarm);
  table.read_count("warm_max", spec.warm_max, 0, kMostWarm);
  spec.hit_target = table.number("hit_target", kLeastHitTarget, kMostHitTarget).value_or(spec.hit_target);
  // An inherited bound gives way to a bound that the table states.
  if (!table.has("warm_min")) spec.warm_min = std::min(spec.warm_min, spec.warm_max);
  if (!table.has("warm_max")) spec.warm_max = std::max(spec.warm_min, spec.warm_max);
  if (spec.warm_min > spec.warm_max) table.fail("warm_min", "is above warm_max");
}

void read_images(ConfigTable images, Template& spec) {
  for (const std::string_view backend : kBackendNames) {
    const auto image = images.text(backend);
    if (!image) continue;
    if (image->find_first_of(" \t\r\n") != std::string::npos) images.fail(backend, "must be one word");
    spec.images[std::string(backend)] = *image;
  }
  images.refuse_unknown_keys();
}

void read_backend_names(ConfigTable& table, Template& spec) {
  spec.backends = table.list("backends").value_or(spec.backends);
  const auto is_sound = [&](const std::string& name) {
    return std::ranges::count(kBackendNames, name) == 1 && std::ranges::count(spec.backends, name) == 1;
  };
  if (spec.backends.empty() || !std::ranges::all_of(spec.backends, is_sound)) {
    table.fail("backends", fmt::format("must name one or more of {}, each once", fmt::join(kBackendNames, ", ")));
  }
  spec.isolation = read_isolation(table, spec.isolation);
}

// Drops the backends that isolate less than the template demands. This is done last, because a template that extends
// this one may demand less, and then needs the whole list.
Template without_weak_backends(const ConfigTable& table, Template spec, const std::map<std::string, Isolation>& given) {
  const std::vector<std::string> named = spec.backends;
  std::erase_if(spec.backends, [&](const std::string& backend) { return given.at(backend) < spec.isolation; });
  if (!spec.backends.empty()) return spec;
  table.fail("isolation",
             fmt::format("none of its backends ({}) gives \"{}\". If one does, say so in backends.NAME.isolation",
                         fmt::join(named, ", "), kIsolationNames.at(static_cast<std::size_t>(spec.isolation))));
}

// The working state of one read_templates call. It resolves `extends` in whatever order the file has the templates.
class TemplateReader {
 public:
  TemplateReader(ConfigTable templates, double hit_target)
      : templates_(std::move(templates)), hit_target_(hit_target) {}

  std::vector<Template> read_all(const std::map<std::string, Isolation>& isolation) {
    std::vector<std::string> names;
    std::ranges::transform(built_in_, std::back_inserter(names), &Template::name);
    for (const std::string& name : templates_.keys()) {
      if (!is_plain_name(name)) templates_.fail(name, "a name has up to 64 letters, digits, '.', '_' and '-'");
      if (find_built_in(name) == nullptr) names.push_back(name);
    }
    std::vector<Template> enabled;
    for (const std::string& name : names) {
      const Template& spec = resolve(name);
      ConfigTable table = templates_.table(name);
      if (table.flag("enabled").value_or(true)) enabled.push_back(without_weak_backends(table, spec, isolation));
    }
    return enabled;
  }

 private:
  [[nodiscard]] const Template* find_built_in(const std::string& name) const {
    const auto found = std::ranges::find(built_in_, name, &Template::name);
    return found == built_in_.end() ? nullptr : &*found;
  }

  // A stated `warm_min` holds in a cloud too, unless the template or one that it extends states `cloud_warm_min`.
  void read_cloud_minimum(ConfigTable& table, Template& spec) {
    if (table.has("cloud_warm_min") || with_cloud_minimum_.contains(table.text("extends").value_or("")))
      with_cloud_minimum_.insert(spec.name);
    if (table.has("warm_min") && !with_cloud_minimum_.contains(spec.name)) spec.cloud_warm_min = spec.warm_min;
    spec.cloud_warm_min = std::min(spec.cloud_warm_min, spec.warm_max);
    table.read_count("cloud_warm_min", spec.cloud_warm_min, 0, spec.warm_max);
  }

  const Template& resolve(const std::string& name) {
    if (const auto found = resolved_.find(name); found != resolved_.end()) return found->second;
    ConfigTable table = templates_.table(name);
    if (!begun_.insert(name).second) table.fail("extends", "leads back to this template");

    const Template* built_in = find_built_in(name);
    Template spec = built_in != nullptr ? *built_in : Template{};
    spec.hit_target = hit_target_;
    if (const auto parent = table.text("extends")) {
      if (find_built_in(*parent) == nullptr && !templates_.has(*parent)) {
        table.fail("extends", fmt::format("there is no template \"{}\"", *parent));
      }
      spec = resolve(*parent);
    }
    spec.name = name;
    const bool is_enabled = table.flag("enabled").value_or(true);
    read_program(table, spec);
    read_warm_up(table, spec);
    read_limits(table, spec.limits);
    if (table.is_text("image")) table.fail("image", R"(name the backend too, as in image.docker = "python:3.12-slim")");
    read_images(table.table("image"), spec);
    read_folders(table, spec);
    read_root_user(table, spec);
    check_work_folder(table, spec);
    read_network(table, spec);
    read_mounts(table, spec);
    read_pool(table, spec);
    read_cloud_minimum(table, spec);
    read_backend_names(table, spec);
    read_credentials(table, spec);
    table.refuse_unknown_keys();
    if (is_enabled && spec.command.empty()) templates_.fail(name, "a new template needs extends, runtime or command");
    if (is_enabled && spec.main_file.empty()) table.fail("main_file", "is required with command");
    return resolved_[name] = std::move(spec);
  }

  ConfigTable templates_;
  double hit_target_;
  std::vector<Template> built_in_ = built_in_templates();
  std::set<std::string> begun_;  // Templates whose resolving has begun, to detect cycles.
  std::set<std::string> with_cloud_minimum_;
  std::map<std::string, Template> resolved_;
};

}  // namespace

std::vector<Template> read_templates(ConfigTable table, double hit_target,
                                     const std::map<std::string, Isolation>& isolation) {
  return TemplateReader(std::move(table), hit_target).read_all(isolation);
}

}  // namespace sandfleet
