#include "worker/bases/base_command.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

#include "backends/channel/standby.hpp"
#include "backends/channel/syscall_filters.hpp"
#include "guest/layout.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/trust_store.hpp"
#include "worker/bases/network_files.hpp"
#include "worker/bases/size_files.hpp"
#include "worker/roots/package_files.hpp"
#include "worker/roots/template_packages.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPath = "/usr/local/bin:/usr/bin:/bin";
constexpr const char* kPackages = "/sandfleet/packages";  // Under a read-only root.

// On most hosts these are links into /usr.
constexpr std::array kBesideUsr{"/bin", "/sbin", "/lib", "/lib64"};

std::optional<fs::path> find_program(const std::string& name, const std::string& path) {
  std::istringstream folders(path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    fs::path candidate = fs::path(folder) / name;
    if (::access(candidate.c_str(), X_OK) == 0 && fs::is_regular_file(candidate)) return candidate;
  }
  return std::nullopt;
}

bool is_visible_in_sandbox(const std::string& path) {
  return path.starts_with("/usr/") ||
         std::ranges::any_of(kBesideUsr, [&](const char* top) { return path.starts_with(std::string(top) + "/"); });
}

Environment environment_of(const Template& spec, const TemplateRoot* root = nullptr) {
  Environment environment = spec.env;
  std::string path = root != nullptr ? "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" : kPath;
  if (root != nullptr) environment.insert({{"HOME", root->account().home}, {"USER", root->account().name}});
  environment.merge(guest_environment(spec));
  environment.merge(size_variables(spec));
  if (!spec.packages.empty()) path = fmt::format("{}/.bin:{}", kNodePackages, path);
  if (!spec.packages.empty() && root == nullptr) path = fmt::format("{}/python/bin:{}", kPackages, path);
  if (spec.image().empty() && (root != nullptr || home_of(spec) == spec.work_folder)) {
    path = fmt::format("{}/.local/bin:{}:/sandfleet/bin", environment.at("HOME"), path);
    environment.emplace("PIP_BREAK_SYSTEM_PACKAGES", "1");
  }
  environment.emplace("PATH", path);
  // git refuses a repository of another owner, as a mount's may be.
  if (!spec.mounts.empty())
    environment.insert(
        {{"GIT_CONFIG_COUNT", "1"}, {"GIT_CONFIG_KEY_0", "safe.directory"}, {"GIT_CONFIG_VALUE_0", "*"}});
  return environment;
}

// The command of the base's PID 1.
std::vector<std::string> spawner_command(const Template& spec) {
  const bool is_zygote = spec.runtime == Runtime::python && spec.zygote;
  std::vector<std::string> command{layout::kGuest, "spawn", "supervise"};
  if (is_zygote) command = {spec.command.front(), layout::kPythonRunner, "zygote"};
  std::ranges::copy(is_zygote ? spec.preload : standby_arguments(spec), std::back_inserter(command));
  return command;
}

// Collects bubblewrap's options. They are passed through a descriptor, as a template's variables must not show in `ps`.
class Options {
 public:
  explicit Options(LaunchSpec& launch) : launch_(launch) {}

  void add(std::initializer_list<std::string_view> words) {
    for (const std::string_view word : words) {
      // A NUL ends a word, so the rest would be taken for further options.
      if (word.find('\0') != std::string_view::npos)
        throw std::invalid_argument("a variable or a path of the template contains a NUL character");
      text_.append(word).push_back('\0');
    }
  }

  // The number under which bubblewrap gets `file`.
  std::string pass(UniqueFd file) {
    launch_.descriptors.push_back(std::move(file));
    return std::to_string(launch_.descriptors.size() - 1);
  }

  // The number of a descriptor from which bubblewrap can read `bytes`.
  std::string pass(std::string_view bytes) { return pass(memory_file(bytes)); }

  // The folders that bubblewrap itself makes above a mount or a link admit only the base's uid.
  void add_parent_of(const fs::path& path) { add({"--dir", path.parent_path().native()}); }

  // Copies the file in, because a bind mount would enlarge the mount table that every sandbox copies.
  void add_file(std::string_view path, std::string_view bytes, std::string_view mode = "0444") {
    add({"--perms", mode, "--file", pass(bytes), path});
  }

  std::string finish() { return pass(text_); }

 private:
  LaunchSpec& launch_;
  std::string text_;
};

void add_system_folders(Options& options) {
  options.add({"--ro-bind", "/usr", "/usr"});
  for (const char* top : kBesideUsr) {
    if (fs::is_symlink(top)) {
      options.add({"--symlink", fs::read_symlink(top).native(), top});
    } else {
      options.add({"--ro-bind-try", top, top});
    }
  }
}

// `seen_at` is where bubblewrap finds the folder `root`.
void add_root_folder(Options& options, const std::string& root, const std::string& seen_at) {
  constexpr auto kOurs =
      std::to_array<std::string_view>({"dev", "home", "node_modules", "proc", "sandfleet", "sys", "tmp", "work"});
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    const std::string name = entry.path().filename();
    if (std::ranges::count(kOurs, name) > 0) continue;
    if (entry.is_symlink()) {
      options.add({"--symlink", fs::read_symlink(entry).native(), "/" + name});
    } else if (entry.is_directory() || entry.is_regular_file()) {
      options.add({"--ro-bind", fmt::format("{}/{}", seen_at, name), "/" + name});
    }
  }
}

void add_template_folders(Options& options, LaunchSpec& launch, const Template& spec, const TemplateFolders& folders) {
  options.add({"--proc", "/proc", "--tmpfs", "/tmp", "--dir", spec.work_folder});
  for (std::size_t index = 0; index < spec.mounts.size(); ++index) {
    const Mount& mount = spec.mounts[index];
    options.add_parent_of(mount.target);
    options.add({mount.is_writable ? "--bind" : "--ro-bind", launch.expose(folders.mounts[index]), mount.target});
  }
}

// bubblewrap has no overlays, so links stand in for a layer. `system` is where it finds the sandbox's root.
void add_packages(Options& options, const std::string& source, const TemplatePackages& packages,
                  const std::string& system) {
  options.add(
      {"--ro-bind", source, kPackages, "--symlink", fmt::format("{}{}", kPackages, kNodePackages), kNodePackages});
  if (packages.python_entries.empty()) return;
  const PythonSite& site = packages.site;
  options.add({"--tmpfs", site.folder, "--ro-bind", system + site.folder, site.systems_packages()});
  options.add_file(site.path_file(), site.path_file_text());
  for (const std::string& name : packages.python_entries)
    options.add({"--symlink", fmt::format("{}/python/{}", kPackages, name), fmt::format("{}/{}", site.folder, name)});
  options.add({"--remount-ro", site.folder});
}

// Binds devices one by one, as bubblewrap's --dev would be one writable file system for all of a base's sandboxes.
void add_own_files(Options& options, const OwnFiles& own) {
  for (const std::string& folder : own.folders) options.add({"--dir", folder});
  for (const char* device : kSandboxDevices) options.add({"--dev-bind", device, device});
  for (const auto& [path, target] : own.links) options.add({"--symlink", target, path});
  for (const auto& [path, bytes, is_executable] : own.files)
    options.add_file(path, bytes, is_executable ? "0555" : "0444");
}

std::map<std::string, std::string> identity_files(const Template& spec) {
  std::map<std::string, std::string> files = network_files(spec);
  files["/etc/passwd"] = fmt::format("user:x:{0}:{0}::{1}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
                                     layout::kUserId, home_of(spec));
  files["/etc/group"] = fmt::format("user:x:{}:\nnogroup:x:65534:\n", layout::kUserId);
  return files;
}

void cover_identity_files(Options& options, const Template& spec, const std::string& root) {
  for (const auto& [path, text] : identity_files(spec)) {
    if (fs::is_symlink(root + "/etc") || !fs::is_regular_file(fs::symlink_status(root + path))) continue;
    options.add({"--perms", "0444", "--ro-bind-data", options.pass(text), path});
  }
}

// /etc is generated. From the host it takes only files that the programs in /usr need and that reveal nothing of the
// host.
void add_etc(Options& options, const Template& spec) {
  options.add({"--dir", "/etc", "--symlink", "../usr/lib/os-release", "/etc/os-release"});
  for (const auto& [path, text] : identity_files(spec)) options.add_file(path, text);
  for (const char* file :
       {"/etc/ld.so.cache", "/etc/matplotlibrc", "/etc/mime.types", "/etc/protocols", "/etc/services"}) {
    if (fs::exists(file)) options.add_file(file, read_file(file));
  }
  for (const auto& [path, content, mode] : package_files(PackageFiles::of_toolchains)) {
    options.add_parent_of(path);
    options.add_file(path, content, (mode & S_IXOTH) != 0 ? "0555" : "0444");
  }
  for (const char* folder : {"/etc/alternatives", "/etc/fonts"}) options.add({"--ro-bind-try", folder, folder});
  if (spec.network.empty()) return;
  for (const char* trust : kTrustStorePaths) {
    if (!fs::exists(trust)) continue;
    options.add_parent_of(trust);
    options.add({"--ro-bind-try", trust, trust});
  }
}

// The base sees the root as the template's user does.
void add_enclosed_base(LaunchSpec& launch, const Template& spec, const BaseIdentity& identity, IdmappedMounts& mounts) {
  Enclosure& enclosure = launch.enclosure.emplace();
  enclosure.root =
      identity.root->mount_read_only(mounts.swapping_uids(identity.root->account().uid, identity.user.uid));
  for (std::size_t index = 0; index < spec.mounts.size(); ++index) {
    const auto& [source, target, is_writable] = spec.mounts[index];
    const int folder = identity.folders.mounts[index].file.get();
    const uid_t uid = identity.user.uid;
    enclosure.mounts.push_back({mounts.of_folder(folder, source, is_writable, uid, uid), target});
  }
  enclosure.user_namespace = copy_descriptor(identity.user_namespace.get());
  enclosure.folder = spec.work_folder;
  enclosure.filter = base_filter(identity.calls, !spec.network.empty());
  const Environment environment = environment_of(spec, identity.root.get());
  for (const auto& [name, value] : environment) launch.environment.push_back(fmt::format("{}={}", name, value));
  std::istringstream path(environment.at("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) launch.search_path.push_back(folder);
  launch.argv = spawner_command(spec);
}

}  // namespace

std::optional<std::string> find_missing_program(const Template& spec) {
  for (const std::string& folder : {spec.root, spec.packages}) {
    if (std::error_code error; !folder.empty() && !fs::is_directory(folder, error))
      return "there is no folder " + folder;
  }
  const std::string& name = spec.command.front();
  // With its own root, image or packages, only a start shows whether the template has the program.
  if (spec.needs_host_folders() || !spec.image().empty()) return std::nullopt;
  for (const std::string& needed : spec.needs) {
    if (!find_program(needed, kPath)) return fmt::format("{0} is not installed: apt-get install {0}", needed);
  }
  const auto brings_it = [&name](const Mount& mount) { return name.starts_with(mount.target + "/"); };
  if (std::ranges::any_of(spec.mounts, brings_it)) return std::nullopt;
  // A relative path is one of the run's own files.
  if (name.find('/') != std::string::npos && !name.starts_with('/')) return std::nullopt;
  if (name.starts_with(spec.work_folder + "/")) return std::nullopt;
  const std::string path = environment_of(spec).at("PATH");
  const auto program = find_program(name, path);
  if (!program) return fmt::format("{} is not installed (looked in {})", name, path);
  const std::string real = fs::canonical(*program);
  if (is_visible_in_sandbox(*program) && is_visible_in_sandbox(real)) return std::nullopt;
  return fmt::format("{} is at {}, and sandboxes see only /usr", name, real);
}

void add_base_command(LaunchSpec& launch, const Template& spec, const BaseIdentity& identity, IdmappedMounts& mounts) {
  if (identity.has_root()) return add_enclosed_base(launch, spec, identity, mounts);
  const auto bubblewrap = find_program("bwrap", kPath);
  if (!bubblewrap) throw std::runtime_error("bubblewrap is not installed: apt-get install bubblewrap");

  Options options(launch);
  const std::string user = std::to_string(layout::kUserId);
  options.add({"--userns", options.pass(copy_descriptor(identity.user_namespace.get()))});
  // The capability holds only in the base's user namespace, which maps nothing but its own uid and the spare ones.
  if (identity.has_own_uids) options.add({"--cap-add", "CAP_SETUID"});
  // No cgroup namespace: from within one, the spawner could not create a process in a sandbox's cgroup.
  options.add({"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--uid", user, "--gid", user,
               "--hostname", "sandbox", "--as-pid-1", "--die-with-parent", "--seccomp",
               options.pass(base_filter(identity.calls, !spec.network.empty()))});
  std::string root;     // Empty for the host's.
  std::string seen_at;  // Where bubblewrap finds `root`.
  if (!spec.has_own_system()) {
    add_system_folders(options);
    add_etc(options, spec);
  } else {
    seen_at = identity.image ? launch.expose(copy_descriptor(identity.image_mount.get()))
                             : launch.expose(identity.folders.root);
    root = path_of_descriptor((identity.image ? identity.image_mount : identity.folders.root.file).get());
    use_files_as_daemon(identity.daemon, [&] {
      add_root_folder(options, root, seen_at);
      cover_identity_files(options, spec, root);
    });
  }
  add_own_files(options, own_files(spec, identity.sandbox_filter()));
  add_template_folders(options, launch, spec, identity.folders);
  if (const TemplateFolder& folder = identity.folders.packages; folder.file) {
    TemplatePackages packages;
    use_files_as_daemon(identity.daemon,
                        [&] { packages = read_template_packages(path_of_descriptor(folder.file.get()), root); });
    add_packages(options, launch.expose(folder), packages, seen_at);
  }
  options.add({"--remount-ro", "/", "--chdir", spec.work_folder});
  for (const auto& [name, value] : environment_of(spec)) options.add({"--setenv", name, value});

  launch.argv = {*bubblewrap, "--args", options.finish(), "--"};
  std::ranges::copy(spawner_command(spec), std::back_inserter(launch.argv));
}

}  // namespace sandfleet
