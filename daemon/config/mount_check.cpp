#include "daemon/config/mount_check.hpp"

#include <fmt/core.h>
#include <pwd.h>

#include <filesystem>

#include "os/environment.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

constexpr int kMostEntries = 2'000'000;

// Files and folders of these names are forbidden wherever they are, with all that is in them.
constexpr auto kCredentialNames = std::to_array<std::string_view>(
    {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".netrc", ".git-credentials", ".pypirc", ".pgpass",
     ".vault-token", ".password-store", "id_rsa", "id_ecdsa", "id_ed25519"});
constexpr auto kBelowHome = std::to_array<std::string_view>(
    {".config/gcloud", ".config/gh", ".config/containers", ".npmrc", ".cargo/credentials.toml", ".terraform.d",
     ".local/share/keyrings", ".local/share/sandfleet", ".local/share/containers", ".local/share/docker"});
constexpr auto kSystemPaths =
    std::to_array<std::pair<const char*, const char*>>({{"/run", "the sockets of container engines and other services"},
                                                        {"/var/lib/docker", "a container engine's data"},
                                                        {"/var/lib/containers", "a container engine's data"},
                                                        {"/var/lib/containerd", "a container engine's data"},
                                                        {"/var/lib/kubelet", "credentials"},
                                                        {"/etc/shadow", "credentials"},
                                                        {"/etc/ssh", "credentials"},
                                                        {"/etc/ssl/private", "credentials"},
                                                        {"/etc/kubernetes", "credentials"},
                                                        {"/etc/letsencrypt", "credentials"},
                                                        {"/proc", "the host's processes"},
                                                        {"/sys", "the host's kernel"},
                                                        {"/dev", "the host's devices"}});

bool is_within(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

fs::path resolved(const fs::path& path) {
  std::error_code unreadable;
  fs::path whole = fs::weakly_canonical(fs::absolute(path), unreadable);
  if (unreadable) whole = path.lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

std::vector<fs::path> home_folders() {
  std::vector<fs::path> homes{"/root"};
  if (const auto own = environment_variable("HOME")) homes.emplace_back(*own);
  std::error_code none;
  for (const fs::directory_entry& entry : fs::directory_iterator("/home", none)) homes.push_back(entry.path());
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing else reads the list of users.
  ::setpwent();
  while (const passwd* user = ::getpwent()) {
    if (user->pw_uid >= 1000 || user->pw_uid == ::geteuid()) homes.emplace_back(user->pw_dir);
  }
  ::endpwent();
  // NOLINTEND(concurrency-mt-unsafe)
  std::erase_if(homes, [](const fs::path& home) { return !home.is_absolute() || home == "/"; });
  return homes;
}

// The paths on this host that no sandbox may have. It lives for one check_mounts call.
class ForbiddenPaths {
 public:
  ForbiddenPaths(const Config& config, const std::string& data_folder) {
    for (const auto& [path, what] : kSystemPaths) add(path, what);
    add(data_folder, "the data folder");
    add(config.docker.socket, "a container engine's socket");
    add(config.docker.certificates, "a container engine's credentials");
    add(config.tls.key, "the server's TLS key");
    add(config.file, "the config file");
    places_.push_back({"/home", "home folders", /*covers_contents=*/false});
    for (const fs::path& home : home_folders()) {
      places_.push_back({resolved(home), "a home folder", /*covers_contents=*/false});
      for (const std::string_view below : kBelowHome) add(home / below, "credentials");
      for (const std::string_view name : kCredentialNames) add(home / name, "credentials");
    }
  }

  // Why no sandbox may have this path. Nothing if it is allowed.
  [[nodiscard]] std::optional<std::string> fault_of(const fs::path& path) const {
    for (const auto& [place, what, covers_contents] : places_) {
      if (path == place) return fmt::format("is {}", what);
      if (is_within(place, path)) return fmt::format("contains {}: {}", place.string(), what);
      if (covers_contents && is_within(path, place)) return fmt::format("is inside {}: {}", place.string(), what);
    }
    for (const fs::path& part : path) {
      if (std::ranges::count(kCredentialNames, part.native()) > 0) return "is a well-known place for credentials";
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> fault_inside(const fs::path& folder) const try {
    int entries = 0;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (++entries > kMostEntries)
        return fmt::format("has more than {} entries, which are too many to check", kMostEntries);
      const std::string name = entry.path().lexically_relative(folder);
      if (std::ranges::count(kCredentialNames, entry.path().filename().native()) > 0)
        return fmt::format("contains {:?}: credentials", name);
      // A socket works through a read-only mount too.
      if (!entry.is_symlink() && entry.is_socket()) return fmt::format("contains the socket {:?}", name);
      const auto fault = entry.is_symlink()
                             ? fault_of(resolved(folder / entry.path().parent_path() / fs::read_symlink(entry)))
                             : std::nullopt;
      if (fault) return fmt::format("contains {:?}, a link to what {}", name, *fault);
    }
    return std::nullopt;
  } catch (const fs::filesystem_error& error) {
    return fmt::format("cannot be checked: {:?}: {}", error.path1().string(), error.code().message());
  }

 private:
  struct Place {
    fs::path path;
    const char* what;
    bool covers_contents = true;
  };

  void add(const fs::path& path, const char* what) {
    if (!path.empty()) places_.push_back({resolved(path), what});
  }

  std::vector<Place> places_;
};

// Whether resolving `path` passes through anything below `folder`, following every link.
bool passes_below(const fs::path& path, const fs::path& folder, int links_left = 40) {
  fs::path reached;
  for (const fs::path& part : fs::absolute(path)) {
    if (part.empty() || part == ".") continue;
    if (is_within(reached, folder)) return true;
    std::error_code no_link;
    const fs::path target = fs::read_symlink(reached / part, no_link);
    if (!no_link && (links_left == 0 || passes_below(reached / target, folder, links_left - 1))) return true;
    reached = resolved(reached / part);
  }
  return false;
}

bool can_be_written_in(const Config& config, const fs::path& folder) {
  return std::ranges::any_of(config.templates, [&](const Template& spec) {
    return std::ranges::any_of(spec.mounts, [&](const Mount& mount) {
      return mount.is_writable && is_within(resolved(mount.source), folder);
    });
  });
}

// A source may not be reached through a writable mount, because a sandbox could replace it with a link.
std::optional<std::string> fault_of_nesting(const Config& config, const fs::path& written) {
  for (const Template& spec : config.templates) {
    for (const Mount& other : spec.mounts) {
      const fs::path outer = resolved(other.source);
      if (other.is_writable && passes_below(written, outer))
        return fmt::format("is inside {}, which template {} may write to", outer.string(), spec.name);
    }
  }
  return std::nullopt;
}

void check_mount(const Config& config, const ForbiddenPaths& forbidden, Template& spec, Mount& mount) {
  const auto described = [&, written = mount.source](const std::string& fault) {
    return fmt::format("templates.{}.mounts: {} {}", spec.name, written, fault);
  };
  const fs::path source = resolved(mount.source);
  std::optional<std::string> fault = forbidden.fault_of(source);
  if (std::error_code unreadable; !fault && !fs::is_directory(source, unreadable)) fault = "is not a folder";
  if (!fault) fault = fault_of_nesting(config, mount.source);
  if (fault) throw std::runtime_error(described(*fault));
  mount.source = source;
  fault = forbidden.fault_inside(source);
  // What a sandbox can leave in the folder must not keep the daemon from starting.
  if (fault && !can_be_written_in(config, source)) throw std::runtime_error(described(*fault));
  if (fault) spec.fault = described(*fault);
}

}  // namespace

void check_mounts(Config& config, const std::string& data_folder) {
  std::optional<ForbiddenPaths> forbidden;
  for (Template& spec : config.templates) {
    for (Mount& mount : spec.mounts)
      check_mount(config, forbidden ? *forbidden : forbidden.emplace(config, data_folder), spec, mount);
  }
}

}  // namespace sandfleet
