#include "worker/roots/host_system.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include <filesystem>
#include <sstream>

#include "os/error.hpp"
#include "os/files.hpp"
#include "os/trust_store.hpp"
#include "worker/roots/package_files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDpkg = "/var/lib/dpkg";

void put_file(const std::string& layer, const std::string& path, std::string_view text, mode_t mode = 0644) {
  fs::create_directories(fs::path(layer + path).parent_path());
  fs::remove(layer + path);
  write_file(layer + path, text, mode);
}

// Copies a file, a link or a whole folder of the host, as far as it exists and everybody may read it.
void copy_public(const std::string& layer, const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  const std::string copy = layer + path.native();
  if (!fs::exists(status) || (status.permissions() & fs::perms::others_read) == fs::perms::none) return;
  if (fs::is_directory(status)) {
    fs::create_directories(copy);
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) copy_public(layer, entry.path());
  } else if (!fs::exists(fs::symlink_status(copy)) && (fs::is_symlink(status) || fs::is_regular_file(status))) {
    fs::create_directories(fs::path(copy).parent_path());
    fs::copy(path, copy, fs::copy_options::copy_symlinks);
  }
}

void make_folders(const std::string& layer) {
  for (const fs::directory_entry& entry : fs::directory_iterator("/")) {
    const std::string name = entry.path().filename();
    if ((name == "bin" || name == "sbin" || name.starts_with("lib")) && entry.is_symlink())
      fs::copy_symlink(entry.path(), layer + entry.path().native());
  }
  for (const char* folder : {"etc/apt/preferences.d",
                             "etc/apt/sources.list.d",
                             "etc/apt/trusted.gpg.d",
                             "etc/profile.d",
                             "etc/ssl/certs",
                             "home",
                             "media",
                             "mnt",
                             "opt",
                             "root",
                             "run/lock",
                             "srv",
                             "var/cache/apt/archives/partial",
                             "var/cache/debconf",
                             "var/cache/fontconfig",
                             "var/cache/ldconfig",
                             "var/cache/man",
                             "var/lib/apt/lists/partial",
                             "var/lib/misc",
                             "var/lib/pam",
                             "var/lib/ucf/cache",
                             "var/local",
                             "var/log/apt",
                             "var/mail",
                             "var/opt",
                             "var/spool"})
    fs::create_directories(layer + "/" + folder);
  fs::permissions(layer + "/root", fs::perms::owner_all);
  fs::permissions(layer + "/run/lock", fs::perms::all | fs::perms::sticky_bit);
  fs::create_symlink("/run", layer + "/var/run");
  fs::create_symlink("/run/lock", layer + "/var/lock");
}

// The accounts that every Debian system has, and none of the host's.
void write_accounts(const std::string& layer) {
  const auto first_accounts = [](const std::string& name, const char* without_debian) {
    const std::string master = fmt::format("/usr/share/base-passwd/{}.master", name);
    return fs::exists(master) ? read_file(master) : without_debian;
  };
  put_file(layer, "/etc/passwd",
           first_accounts("passwd", "root:*:0:0:root:/root:/bin/bash\nnobody:*:65534:65534::/:/bin/false\n"));
  put_file(layer, "/etc/group", first_accounts("group", "root:*:0:\nnogroup:*:65534:\n"));
  put_file(layer, "/etc/shells", "/bin/sh\n/bin/bash\n/usr/bin/sh\n/usr/bin/bash\n");
  if (!fs::exists(layer + "/etc/sudoers"))  // The host has changed its own.
    put_file(layer, "/etc/sudoers", "root ALL=(ALL:ALL) ALL\n@includedir /etc/sudoers.d\n", 0440);
  // No account has a password. These files are no package's, and the host's may name its directory service.
  for (const char* kind : {"account", "auth", "password", "session", "session-noninteractive"}) {
    const std::string_view type = std::string_view(kind).substr(0, std::string_view(kind).find('-'));
    put_file(layer, fmt::format("/etc/pam.d/common-{}", kind), fmt::format("{} required pam_unix.so\n", type));
  }
}

// The host's own sources may be private, or hold a password.
std::string public_apt_sources() {
  std::string id;
  std::string release;
  std::istringstream lines(fs::exists("/usr/lib/os-release") ? read_file("/usr/lib/os-release") : "");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("ID=")) id = line.substr(line.find('=') + 1);
    if (line.starts_with("VERSION_CODENAME=")) release = line.substr(line.find('=') + 1);
  }
  if (id == "debian") {
    return fmt::format(
        "deb {0}debian {1} main\ndeb {0}debian {1}-updates main\ndeb {0}debian-security {1}-security main\n",
        "http://deb.debian.org/", release);
  }
  if (id != "ubuntu") return {};
#if defined(__x86_64__)
  constexpr const char* kUbuntu =
      "[signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] http://archive.ubuntu.com/ubuntu";
#else
  constexpr const char* kUbuntu =
      "[signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] http://ports.ubuntu.com/ubuntu-ports";
#endif
  return fmt::format("deb {0} {1} main universe\ndeb {0} {1}-updates main universe\n", kUbuntu, release);
}

void write_package_database(const std::string& layer) {
  if (!fs::is_directory(kDpkg)) return;
  for (const char* part : {"alternatives", "arch", "diversions", "status", "triggers"})
    copy_public(layer, fs::path(kDpkg) / part);
  fs::create_directories(fmt::format("{}{}/updates", layer, kDpkg));
  put_file(layer, "/etc/apt/sources.list", public_apt_sources());
  put_file(layer, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0755);  // No init could start a package's services.
}

// Has the view's folder `path` show the folder `name` at the top of the layers below.
void redirect(const std::string& view, const std::string& path, const std::string& name) {
  const std::string folder = view + "/shown" + path;
  const std::string target = "/" + name;
  fs::create_directories(folder);
  checked(::setxattr(folder.c_str(), "trusted.overlay.redirect", target.data(), target.size(), 0), folder);
}

// A layer's content lies at the top of its overlay, so the view moves each of /usr's folders back below /usr. That
// makes the whole root one file system, within which rename works.
void write_view(const std::string& view) {
  for (const fs::directory_entry& entry : fs::directory_iterator("/usr")) {
    if (fs::is_directory(entry.symlink_status())) {
      redirect(view, entry.path(), entry.path().filename());
      fs::permissions(view + "/shown" + entry.path().native(), entry.status().permissions());
    } else {
      copy_public(view + "/shown", entry.path());
    }
  }
  if (fs::is_directory(kDpkg)) redirect(view, fmt::format("{}/info", kDpkg), "info");
}

void add_packages_to_view(const std::string& view, const TemplatePackages& packages) {
  if (packages.has_node_modules) redirect(view, kNodePackages, "node_modules");
  if (packages.python_entries.empty()) return;
  const PythonSite& site = packages.site;
  const std::string shown = view + "/shown";
  redirect(view, site.folder, "python");
  redirect(view, site.systems_packages(), fs::path(site.folder).lexically_relative("/usr"));
  put_file(shown, site.path_file(), site.path_file_text());
  // If /usr/local is a link, the view has a copy of that link, and writing through it would change the host.
  const std::string bin =
      shown + (fs::weakly_canonical("/usr/local/bin") == "/usr/local/bin" ? "/usr/local/bin" : "/usr/bin");
  fs::create_directories(bin);
  for (const std::string& name : packages.python_scripts)
    fs::create_symlink(fmt::format("{}/bin/{}", site.folder, name), fmt::format("{}/{}", bin, name));
}

bool can_be_idmapped(const std::string& folder, int mapping) {
  const UniqueFd copy(::open_tree(AT_FDCWD, folder.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  mount_attr attributes{.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = static_cast<std::uint64_t>(mapping)};
  return !copy || ::mount_setattr(copy.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0;
}

std::string why_packages_are_no_layer(const std::string& packages, int mapping) {
  if (!can_be_idmapped(packages, mapping)) return "the kernel makes no idmapped mount of its packages";
  if (fs::canonical(packages).native().starts_with("/usr/")) return "its packages are below /usr";
  if ((fs::status(packages).permissions() & fs::perms::others_read) == fs::perms::none)
    return "not everybody may read its packages";
  return {};
}

}  // namespace

std::string why_no_host_system(int mapping, const std::string& packages) {
  if (!fs::is_symlink("/bin")) return "the host's /bin is not a link into /usr";
  std::istringstream mounts(read_file("/proc/self/mounts"));
  for (std::string line; std::getline(mounts, line);) {
    std::string source;
    std::string place;
    std::istringstream(line) >> source >> place;
    if (place.starts_with("/usr/")) return fmt::format("the host has a mount at {}", place);
  }
  for (const char* folder : {"/usr", kDpkg}) {
    if (!can_be_idmapped(folder, mapping))
      return fmt::format("the kernel makes no idmapped mount of the host's {}", folder);
  }
  return packages.empty() ? "" : why_packages_are_no_layer(packages, mapping);
}

void write_host_system(const std::string& layer, const std::string& view, const Template& spec,
                       const TemplatePackages& packages) {
  make_folders(layer);
  for (const auto& [path, content, mode] : package_files(PackageFiles::all)) put_file(layer, path, content, mode);
  // Packages generate these, from nothing but what is installed.
  for (const char* path : {"/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/matplotlibrc",
                           "/etc/mime.types", "/etc/protocols", "/etc/services"})
    copy_public(layer, path);
  for (const char* path : kTrustStorePaths) {
    if (!spec.network.empty()) copy_public(layer, path);
  }
  // Without this list, update-ca-certificates would leave only the certificates that a program has added.
  if (!spec.network.empty()) copy_public(layer, "/etc/ca-certificates.conf");
  fs::remove(layer + "/etc/os-release");
  fs::create_symlink("../usr/lib/os-release", layer + "/etc/os-release");
  fs::create_symlink("../proc/self/mounts", layer + "/etc/mtab");
  put_file(layer, "/etc/pip.conf", "[global]\nbreak-system-packages = true\n");  // Also under sudo.
  write_accounts(layer);
  write_package_database(layer);
  write_view(view);
  add_packages_to_view(view, packages);
}

void add_host_programs(Overlay& overlay, const std::string& view, const std::string& packages) {
  std::vector<std::string> folders{view, "/usr"};
  if (fs::exists(view + "/shown" + kDpkg)) folders.emplace_back(kDpkg);
  if (!packages.empty()) folders.push_back(packages);
  overlay.add_public_layer(folders, "shown");
}

}  // namespace sandfleet
